"""Training on vector environments, whose rows may wait for an autoreset."""

import numpy as np
import pytest

from tests.fakes import assert_extras_match, get_transitions
from tests.runs.small_runs import train_small_run
from tests.vector_fakes import VECTOR_ENV_FACTORIES, TaggedVectorEnv, get_length


def train_on_rows(env):
    return train_small_run(env=env, copies=None, steps=400)


def assert_transitions_are_real(run):
    transitions = get_transitions(run.state)
    steps, tags = np.moveaxis(transitions.inputs.observation, -1, 0)
    np.testing.assert_array_equal(transitions.next_observation, np.stack([steps + 1, tags], -1))
    np.testing.assert_array_equal(transitions.reward, np.stack([np.ones_like(tags), tags], -1))
    assert_extras_match(transitions)
    is_continued = ~transitions.inputs.is_first[1:]
    np.testing.assert_array_equal(
        transitions.inputs.observation[1:][is_continued],
        transitions.next_observation[:-1][is_continued],
    )
    return transitions, steps, tags


def assert_episodes_are_whole(run):
    lengths, totals = run.episodes.length, run.episodes.totals
    assert len(lengths) > 40
    np.testing.assert_array_equal(totals[:, 0], lengths)
    np.testing.assert_array_equal(get_length(totals[:, 1] / lengths), lengths)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * ("masks" in name))
        for name in VECTOR_ENV_FACTORIES
    ],
)
def test_no_transition_crosses_an_episode_boundary(name):
    run = train_on_rows(VECTOR_ENV_FACTORIES[name]())
    transitions, steps, tags = assert_transitions_are_real(run)
    assert steps.shape == (100, 4)
    np.testing.assert_array_equal(transitions.inputs.is_first, steps == 0)
    is_last = steps + 1 == get_length(tags)
    np.testing.assert_array_equal(transitions.terminated, is_last & (steps % 2 == 0))
    np.testing.assert_array_equal(transitions.truncated, is_last & (steps % 2 == 1))
    if "masks" in name:
        np.testing.assert_array_equal(transitions.next_mask.argmax(-1), (steps + 2) % 3)
    assert_episodes_are_whole(run)


@pytest.mark.slow
def test_a_row_with_a_non_finite_value_waits_for_its_episode_to_end():
    with pytest.warns(UserWarning, match="An episode was dropped"):
        run = train_on_rows(TaggedVectorEnv(nan_tags=(0.9, 0.93)))
    assert run.dropped_episodes > 0
    assert_transitions_are_real(run)
    assert_episodes_are_whole(run)
