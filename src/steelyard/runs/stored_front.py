"""Load a stored front without importing JAX."""

from steelyard.pareto.front import Front
from steelyard.storage.run_directory import RunDirectory


def load_usable_front(run_directory: RunDirectory, discounted: bool = False) -> Front | None:
    """None if the run has no front, or one without totals while `discounted` is false."""
    front = run_directory.load_front()
    return front if front is not None and (discounted or front.totals is not None) else None
