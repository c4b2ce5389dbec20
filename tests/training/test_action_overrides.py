"""`Learner.observe(action=...)`."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import steelyard
from tests.fakes import REWARDS, assert_same_arrays, get_transitions
from tests.training.test_learner import OBS, get_agent_state, make_learner

SMALL = {"hidden": (16,), "periods": (), "gamma": 0.5}
REPLAY = {"capacity": 1000, "batch_size": 32, "warmup_steps": 50, "updates_per_step": 1}


def make_real_learner(action_space, agent, **options):
    env = SimpleNamespace(observation_space=Box(-1, 1, (2,)), action_space=action_space)
    return steelyard.Learner(env, agent=agent, objectives=["a", "b"], **options)


def test_the_agent_gets_the_applied_action_and_extras_only_for_its_own():
    learner = make_learner()
    proposals = []
    for offset in (0, 1):
        proposals.append(learner.act(OBS, [1, 1]))
        learner.observe(OBS, [0, 0], False, False, action=(proposals[-1] + offset) % 3)
    transitions = get_transitions(get_agent_state(learner))
    assert transitions.action.ravel().tolist() == [proposals[0], (proposals[1] + 1) % 3]
    assert transitions.extras["action"].ravel().tolist() == [proposals[0] + 10, 0]


def test_an_invalid_action_changes_nothing():
    learner = make_learner()
    learner.act(OBS, [1, 1], action_mask=[1, 1, 0])
    for action in (3, 0.5, np.nan, "left", [0, 1]):
        with pytest.raises(steelyard.SteelyardError, match=r"step 1 is not in .*Discrete\(3\)"):
            learner.observe(OBS, [0, 0], True, False, action=action)
    with pytest.raises(steelyard.SteelyardError, match="action=2 at step 1 is forbidden"):
        learner.observe(OBS, [0, 0], True, False, action=2)
    learner.observe(OBS, [0, 0], True, False, action=1)
    assert get_transitions(get_agent_state(learner)).action.tolist() == [[1]]


@pytest.mark.slow
def test_a_q_learner_finds_the_best_actions_from_a_log_of_random_ones():
    learner, rng = make_real_learner(Discrete(3), "cn", **SMALL, **REPLAY), np.random.default_rng(0)
    for action in rng.integers(3, size=800):
        learner.act(OBS, rng.dirichlet([1, 1]))
        learner.observe(OBS, np.eye(3)[action, [2, 0]], True, False, action=action)
    assert [learner.policy.act(OBS, weights) for weights in ([9, 1], [1, 9])] == [2, 0]


@pytest.mark.slow
def test_cac_finds_the_best_action_from_a_log_in_the_units_of_the_environment():
    learner = make_real_learner(Box(10, 30), "cac", **SMALL, **REPLAY, learning_rate=0.005)
    for action in np.random.default_rng(0).uniform(10, 30, 1000):
        learner.act(OBS, [1, 1])
        learner.observe(OBS, [-abs(action - 25)] * 2, True, False, action=action)
    assert learner.policy.act(OBS, [1, 1]) == pytest.approx([25], abs=1.5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "options"),
    [
        ("ppo", {**SMALL, "memory": True, "memory_size": 8, "normalise": False}),
        ("rc-adp", {"size": 8, "capacity": 64, "anchors": 3, "refit_steps": 50}),
    ],
)
def test_memory_follows_the_applied_action(agent, options):
    learner = make_real_learner(Box(10, 30), agent, **options)
    learner.act(OBS, [1, 1])
    with pytest.raises(steelyard.SteelyardError, match="within the bounds"):
        learner.observe(OBS, [0, 0], False, False, action=[30.1])
    learner.observe(OBS, [0, 0], False, False, action=[25])
    state = get_agent_state(learner)
    memory = state.memory if agent == "rc-adp" else state.preprocessing.recurrent_states
    assert memory[0, -1] == 0.5


@pytest.mark.slow
def test_ppo_learns_nothing_from_overridden_steps_and_learns_from_the_others():
    def train(override_reward):
        options = {**SMALL, "rollout_length": 32, "normalise": False}
        learner = make_real_learner(Discrete(3), "ppo", **options)
        for step in range(1600):
            action = learner.act(OBS, [1, 0])
            reward = REWARDS[action]
            if step % 4 == 1:
                action, reward = (action + 1) % 3, [override_reward] * 2
            learner.observe(OBS, reward, step % 4 == 3, False, action=action)
        return learner

    learner = train(100)
    assert_same_arrays(learner.policy.to_stored()[1], train(-100).policy.to_stored()[1])
    assert learner.policy.act(OBS, [1, 0]) == REWARDS[:, 0].argmax()

    before = jax.tree.map(np.array, get_agent_state(learner).params)
    for _ in range(64):
        learner.observe(OBS, [9, 9], False, False, action=(learner.act(OBS, [1, 0]) + 1) % 3)
    jax.tree.map(np.testing.assert_array_equal, get_agent_state(learner).params, before)
