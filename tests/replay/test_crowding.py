import jax
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from steelyard.replay.crowding import CrowdingIndex
from tests.replay.naive_crowding import compute_naive_distances

FEW_EXAMPLES = settings(max_examples=25, deadline=None, derandomize=True)
insert_entry = jax.jit(CrowdingIndex.insert_entry)
remove_entry = jax.jit(CrowdingIndex.remove_entry)
compute_distances = jax.jit(CrowdingIndex.compute_distances)


def build_crowding_index(returns):
    crowding = CrowdingIndex.create_empty(12, 2)
    for index, episode_return in enumerate(np.float32(returns)):
        crowding = insert_entry(crowding, index, episode_return)
    return crowding


def test_constant_objective_adds_no_distance():
    distances = compute_distances(build_crowding_index([[0, 7], [10, 7], [1, 7], [4, 7]]))[:4]
    np.testing.assert_allclose(distances, [np.inf, np.inf, 0.4, 0.9], rtol=1e-6)


def test_duplicate_never_replaces_an_extreme():
    distances = compute_distances(
        build_crowding_index([[0, 0], [1, 1], [0, 0], [0, 0], [1, 1], [1, 1]])
    )[:6]
    assert np.isinf(distances).tolist() == [True, True, False, False, False, False]


@FEW_EXAMPLES
@given(st.integers(0, 10**6))
def test_distances_match_sorting_after_insertions_and_removals(seed):
    rng = np.random.default_rng(seed)
    returns = rng.normal(size=(12, 2)).astype(np.float32)
    crowding, order = build_crowding_index(returns), rng.permutation(12)
    for index in order[:5]:
        crowding = remove_entry(crowding, index)
    returns[order[0]] = rng.normal(size=2)
    crowding, occupied_indices = (
        insert_entry(crowding, order[0], returns[order[0]]),
        [order[0], *order[5:]],
    )
    expected = compute_naive_distances(returns[occupied_indices])
    np.testing.assert_allclose(
        compute_distances(crowding)[np.array(occupied_indices)], expected, rtol=1e-4
    )
