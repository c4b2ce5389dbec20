import jax
import numpy as np
import pytest

from steelyard.agents.exploration.trajectory_archive import Trajectories, TrajectoryArchive


def test_an_elite_ranks_a_costly_pure_return_above_a_compromise_and_that_above_no_gain():
    archive = TrajectoryArchive(size=32, max_length=1, objective_count=3)
    compromise, pure, no_gain = [0.5, 0.5, -1], [0.2, 0, -3], [0, 0, -0.1]
    scores = np.asarray(jax.jit(archive.compute_scores)(np.float32([compromise, pure, no_gain])))
    first_corner, first_elite, cost_elite = scores[0], scores[-3], scores[-1]
    np.testing.assert_allclose(first_corner, [0.5, 0.2, 0])
    np.testing.assert_allclose(first_elite, [0.5 / 2**12, 0.2, 0], rtol=1e-5)
    np.testing.assert_allclose(cost_elite, [-1, -3, -0.1])


@pytest.mark.parametrize("size", [2, 32])
@pytest.mark.parametrize("objective_count", [1, 2, 9, 40])
def test_every_entry_has_weights_and_a_score(size, objective_count):
    archive = TrajectoryArchive(size=size, max_length=1, objective_count=objective_count)
    np.testing.assert_allclose(archive.entry_weights.sum(1), np.ones(size), rtol=1e-5)
    assert jax.eval_shape(archive.compute_scores, np.ones((5, objective_count))).shape == (size, 5)


def test_a_cycle_ends_at_the_last_equal_observation_within_the_episode():
    generator = np.random.default_rng(0)
    hashes, lengths = generator.integers(4, size=(50, 12)), generator.integers(1, 20, size=50)
    indices, steps = generator.permutation(50), generator.integers(12, size=50)
    expected = [
        max([t] + [u for u in range(min(lengths[i], 12)) if hashes[i, u] == hashes[i, t]])
        for i, t in zip(indices, steps, strict=True)
    ]
    trajectories = Trajectories(None, hashes, lengths, None)
    assert jax.jit(Trajectories.find_cycle_ends)(trajectories, indices, steps).tolist() == expected
