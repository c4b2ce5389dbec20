"""Makes environments that use `np.random` reproducible, without altering its global state."""

import contextlib
import random
from collections.abc import Iterator

import numpy as np
from numpy.random import get_bit_generator, set_bit_generator


@contextlib.contextmanager
def use_private_rng(seed: int) -> Iterator[np.random.BitGenerator]:
    """Replaces the bit generator of `np.random` with a new one, and restores it on exit."""
    global_generator, state = get_bit_generator(), np.random.get_state(legacy=False)
    # MT19937, so that environments can still call np.random.seed and np.random.get_state.
    private_generator = np.random.MT19937(seed)
    set_bit_generator(private_generator)
    try:
        yield private_generator
    finally:
        set_bit_generator(global_generator)
        np.random.set_state(state)


@contextlib.contextmanager
def preserve_random_module() -> Iterator[None]:
    """Restores the state of the standard library's `random` module on exit."""
    state = random.getstate()
    try:
        yield
    finally:
        random.setstate(state)


class CachedGaussian:
    """Saves the cached second sample of a Gaussian pair, which `set_bit_generator` discards.

    Saving the state is about 100 times slower than a swap, so it is saved once around many swaps.
    """

    def __init__(self) -> None:
        self._state = np.random.get_state(legacy=False)

    def restore(self) -> None:
        """Restores the saved state, unless the user has sampled since, which must not be undone."""
        saved, current = self._state["state"], np.random.get_state(legacy=False)["state"]
        if saved.keys() == current.keys() and all(
            np.array_equal(saved[key], current[key]) for key in current
        ):
            np.random.set_state(self._state)
