import jax
import numpy as np

from steelyard.jax_utils.keys import advance_key, derive_key


def test_counter_based_keys_give_uncorrelated_samples():
    data, keys = np.array([5, 2**32 - 3], np.uint32), []
    for _ in range(6):
        data, key = advance_key(data)
        keys += [key, derive_key(key, 0), derive_key(key, 1)]
    samples = np.array([jax.random.uniform(key, (2_000,)) for key in keys])
    assert np.abs(np.corrcoef(samples) - np.eye(len(keys))).max() < 0.1
