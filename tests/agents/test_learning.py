"""Learning on tasks with known answers. Tasks share spaces and settings, and so compiled code."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import steelyard
from steelyard import CAC, CN, UVFA

SMALL_OPTIONS = {"hidden": (32, 32), "batch_size": 64, "updates_per_step": 0.5, "capacity": 4_000}
SMALL_AGENT = CN(**SMALL_OPTIONS)
RUN_OPTIONS = {"steps": 4_000, "gamma": 0.8, "copies": 8, "progress": False, "evaluate": False}
FINAL_REWARDS = np.array([[1, 0], [0.7, 0.7], [0, 1]])
TEST_WEIGHTS = [(0.9, 0.1), (0.5, 0.5), (0.1, 0.9)]


class Corridor(gymnasium.Env):
    """The first action selects a reward, which arrives two steps later."""

    observation_space = Box(-np.inf, np.inf, (2,))
    action_space = Discrete(3)

    def __init__(self, reward_scale=(1, 1), offset=0):
        self.reward_scale, self.offset = np.array(reward_scale), offset

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = self.first_action = 0
        return self.get_observation(), {}

    def get_observation(self):
        return np.float32([self.time, self.first_action]) + self.offset

    def step(self, action):
        self.first_action = self.first_action if self.time else action
        self.time += 1
        is_done = self.time == 3
        return (
            self.get_observation(),
            is_done * FINAL_REWARDS[self.first_action] * self.reward_scale,
            is_done,
            False,
            {},
        )


def train(env, agent=SMALL_AGENT, **changes):
    return steelyard.train(env, agent=agent, **RUN_OPTIONS | changes)


def get_first_actions(policy, env, reward_scale=(1, 1)):
    return [
        policy.act(env.reset()[0], np.divide(weights, reward_scale)) for weights in TEST_WEIGHTS
    ]


def compute_start_values(policy, observation):
    policy_fn = policy.controller.policy_fn
    frame_sequence = policy_fn.preprocessor.normalizer(np.float32(observation))[None, None]
    return (
        policy_fn.network(frame_sequence, np.float32([[0.5, 0.5]]))[0, 0] * policy_fn.return_scale
    )


@pytest.mark.parametrize(("reward_scale", "offset"), [((1, 1), 0), ((1000, 0.01), 1e6)])
def test_the_action_follows_the_weights_at_any_scale(reward_scale, offset):
    policy = train(lambda: Corridor(reward_scale, offset)).policy
    assert get_first_actions(policy, Corridor(reward_scale, offset), reward_scale) == [0, 1, 2]
    value = compute_start_values(policy, Corridor(reward_scale, offset).reset()[0])[1]
    np.testing.assert_allclose(value / np.array(reward_scale), 0.8**2 * FINAL_REWARDS[1], atol=0.06)


def test_a_seed_fixes_the_parameters():
    first, repeated, other = (
        train(Corridor, seed=seed).policy.to_stored()[1] for seed in (1, 1, 2)
    )
    assert all(np.array_equal(first[name], repeated[name]) for name in first)
    assert not all(np.array_equal(first[name], other[name]) for name in first)


class ConstantReward(Corridor):
    """One objective always has reward 1, and the other 0."""

    def __init__(self, terminates, max_steps):
        super().__init__()
        self.terminates, self.max_steps = terminates, max_steps

    def step(self, action):
        self.time += 1
        is_done = self.time == self.max_steps
        return self.get_observation(), [1, 0], is_done and self.terminates, is_done, {}

    def get_observation(self):
        return np.zeros(2, np.float32)


@pytest.mark.parametrize(
    ("terminates", "max_steps", "value"),
    [(False, 3, 5), (False, None, 5), (True, 1, 1)],
    ids=["time-limit", "longer-than-the-replay", "both-flags"],
)
def test_only_termination_stops_the_bootstrap(terminates, max_steps, value):
    policy = train(lambda: ConstantReward(terminates, max_steps)).policy
    values = compute_start_values(policy, [0, 0])
    np.testing.assert_allclose(values.mean(0).sum(), value, rtol=0.05)


def test_a_diverging_learner_is_stopped_with_the_step():
    with pytest.raises(steelyard.SteelyardError, match=r"diverged by step \d"):
        train(lambda: Corridor((3e38, 3e38)))


def test_a_replay_too_large_for_memory_is_rejected_with_its_size():
    class HighDimensional(Corridor):
        observation_space = Box(-1, 1, (10_000,))

        def get_observation(self):
            return np.zeros(10_000, np.float32)

    with pytest.raises(steelyard.SteelyardError, match=r"\d [GT]i?B"):
        train(HighDimensional, agent=CN(capacity=10**9))


@pytest.mark.slow
def test_the_paper_scalar_learner_follows_changing_weights():
    agent = UVFA.paper(hidden=(32,), capacity=2_000, batch_size=16, exploration_share=0.5)
    run = train(Corridor, agent=agent, weights="sparse:100", steps=12_000)
    assert get_first_actions(run.policy, Corridor()) == [0, 1, 2]


class NoisyCorridor(Corridor):
    """Action 0 has the highest reward with probability 0.1, and the lowest expected reward."""

    def step(self, action):
        observation, _, is_done, *rest = super().step(action)
        reward = [3.0 * (self.np_random.random() < 0.1), 1.0, 0.5][self.first_action]
        return observation, [is_done * reward] * 2, is_done, *rest


@pytest.mark.slow
def test_under_external_weights_exploration_decays_and_a_noisy_outlier_is_not_repeated():
    def measure_late_optimal_fraction(seed):
        episodes = train(NoisyCorridor, weights=[1, 1], steps=12_000, copies=4, seed=seed).episodes
        return np.isclose(episodes.returns[episodes.step > 9_000, 0], 0.8**2).mean()

    assert np.median([measure_late_optimal_fraction(seed) for seed in range(3)]) > 0.9


@pytest.mark.slow
def test_external_weights_are_followed_in_an_episode_that_never_ends():
    class EndlessBandit(ConstantReward):
        def step(self, action):
            return self.get_observation(), FINAL_REWARDS[action], False, False, {}

    run = train(lambda: EndlessBandit(False, None), weights=[1, 1], steps=12_000, copies=4)
    np.testing.assert_allclose(run.episodes.returns[-4:], 0.7 / (1 - 0.8), rtol=0.1)


class CueRecall(Corridor):
    """The first observation indicates which of two final actions is rewarded. A third is masked."""

    def reset(self, *, seed=None, options=None):
        gymnasium.Env.reset(self, seed=seed)
        self.time, self.cue = 0, self.np_random.integers(2)
        return np.float32([2 * self.cue - 1, 0]), self.get_info()

    def get_info(self):
        return {"action_mask": np.int8([1, 1, 0])}

    def step(self, action):
        assert action != 2, "a masked action was taken"
        self.time += 1
        is_done = self.time == 5
        reward = [float(is_done and action == self.cue), -1]
        return np.float32([0, self.time == 4]), reward, is_done, False, self.get_info()


@pytest.mark.slow
def test_memory_recalls_a_cue_and_masks_are_respected():
    policy = train(CueRecall, agent=SMALL_AGENT.replace(memory=True, memory_size=32)).policy
    env, final_rewards = CueRecall(), []
    for seed in range(12):
        policy.reset()
        observation, info = env.reset(seed=seed)
        for _ in range(5):
            action = policy.act(observation, [1, 1], info["action_mask"])
            observation, reward, *_, info = env.step(action)
        final_rewards.append(reward[0])
    assert final_rewards == [1] * 12


class DelayedValve(Corridor):
    """The first action sets a valve, and the second has no effect but ends the episode.

    The objectives are then the squared distances from -20 and from 40, so the best setting is their
    weighted mean. The reward reaches the first action only through the critic's bootstrap.
    """

    action_space = Box(-30, 50, (1,))

    def step(self, action):
        assert self.action_space.contains(action)
        self.first_action = self.first_action if self.time else action[0]
        self.time += 1
        is_done = self.time == 2
        costs = (self.first_action - np.array([-20, 40])) ** 2
        return self.get_observation(), -costs * is_done, is_done, False, {}


def test_the_actor_critic_learns_a_delayed_reward_within_asymmetric_bounds():
    agent = CAC(**SMALL_OPTIONS | {"updates_per_step": 1})
    policy = train(DelayedValve, agent=agent).policy
    actions = [policy.act([0, 0], weights)[0] for weights in TEST_WEIGHTS]
    np.testing.assert_allclose(actions, [-14, 10, 34], atol=4)
