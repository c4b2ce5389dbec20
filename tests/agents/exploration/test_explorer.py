"""Which trajectories are archived, and how they are replayed."""

import jax
import numpy as np
import pytest

from steelyard import CN
from steelyard.agents.exploration.state import REPEAT_TRAJECTORY, ExplorationContext
from tests.agents.helpers import KEY, build_agent, jit_method, make_transition

GREEDY = 8
CONTEXT = ExplorationContext(np.ones(2), np.ones(1, bool), 0.0, 1.0)
# Cycle removal must depend on neither of these options.
CONFIG = CN(holding=0, per_episode_epsilon=False)
EXPLORER = build_agent(CONFIG, num_envs=1, action_count=9).explorer


@jax.jit
def act(state, inputs):
    return EXPLORER.act(state, inputs, CONTEXT, lambda _: np.array([GREEDY]), KEY)


def observe_episode(state, observations):
    """Its actions count up from 0."""
    for step, observation in enumerate(observations):
        transition = make_transition(
            [[observation]],
            action=np.int32([step]),
            terminated=np.array([step == len(observations) - 1]),
            is_first=np.array([step == 0]),
        )
        state = jit_method(EXPLORER, "observe")(state, transition, np.ones(2))
    return state


@pytest.mark.parametrize(
    ("inverse_epsilon_exponent", "mutation_step", "observations", "expected"),
    [
        (0.1, 9, [1, 2, 4, 5], [0, 3, 4, GREEDY]),
        (1.3, 9, [1, 2, 3, 2, 4], [0, 1, 2, 3, 4]),
        (0.1, REPEAT_TRAJECTORY, [1, 2, 3, 2, 4], [0, 1, 2, 3, 4]),
        (1.3, 9, [1, 2, 7, 2], [0, 1, GREEDY, GREEDY]),
    ],
    ids=["skips-the-cycle", "retains-the-cycle", "repeats-exactly", "stops-on-divergence"],
)
def test_archive_replay(inverse_epsilon_exponent, mutation_step, observations, expected):
    state, actions = observe_episode(jit_method(EXPLORER, "init")(), [1, 2, 3, 2, 4]), []
    episode = state.episode._replace(
        replay_end=np.int32([5]),
        mutation_step=np.int32([mutation_step]),
        inverse_epsilon_exponent=np.float32([inverse_epsilon_exponent]),
    )
    state = state._replace(episode=episode)
    for observation in observations:
        inputs = make_transition([[observation]], is_first=np.zeros(1, bool)).inputs
        state, action = act(state, inputs)
        actions.append(action.item())
    assert actions == expected


@pytest.mark.parametrize(("starts", "expected"), [([], 0), ([1, 1], 0), ([1, 2], 1)])
def test_a_start_is_unseen_if_no_archived_trajectory_has_it(starts, expected):
    state = jit_method(EXPLORER, "init")()
    for start in starts:
        state = observe_episode(state, [start])
    assert jax.jit(lambda state: state.unseen_start_fraction)(state) == expected
