import jax
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from steelyard.replay.sum_tree import SumTree

FEW_EXAMPLES = settings(max_examples=25, deadline=None, derandomize=True)
set_priorities, find_indices = jax.jit(SumTree.set_priorities), jax.jit(SumTree.find_indices)


@FEW_EXAMPLES
@given(st.integers(0, 10**6), st.sampled_from([2_000, 300_000]))
def test_find_indices_matches_a_cumulative_sum(seed, size):
    rng = np.random.default_rng(seed)
    tree, naive = SumTree.zeros(size), np.zeros(size)
    for _ in range(3):
        indices, values = rng.choice(size, 50, replace=False), rng.integers(0, 5, 50)
        tree, naive[indices] = set_priorities(tree, indices, values.astype(np.float32)), values
    targets = rng.integers(0, naive.sum(), 64) + 0.5
    expected = np.searchsorted(np.cumsum(naive), targets)
    np.testing.assert_array_equal(find_indices(tree, targets / naive.sum()), expected)


def test_repeated_index_gets_its_highest_new_priority():
    tree = set_priorities(SumTree.zeros(100), np.array([7]), np.float32([9]))
    tree = set_priorities(tree, np.array([7, 7, 7]), np.float32([2, 3, 1]))
    assert tree.get_priorities(7) == tree.total == 3


def test_extreme_quantiles_find_nonzero_priorities():
    tree = set_priorities(SumTree.zeros(2_000), np.array([70, 900]), np.float32([0.1, 0.3]))
    assert find_indices(tree, np.float32([0, 1, 1.0001])).tolist() == [70, 900, 900]
