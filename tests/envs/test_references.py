import itertools
import json
from importlib.resources import files
from types import SimpleNamespace

import gymnasium
import mo_gymnasium
import numpy as np
import pytest
from mo_gymnasium.envs.deep_sea_treasure.deep_sea_treasure import DeepSeaTreasure
from mo_gymnasium.wrappers import MOClipReward, MORecordEpisodeStatistics

from steelyard.envs.references import find_reference_front
from steelyard.errors import SteelyardError


def run_value_iteration(list_outcomes, start, weights, gamma):
    """`list_outcomes(state)[action]` lists (probability, reward, next state or None)."""
    transitions, pending = {}, [start]
    while pending:
        if (state := pending.pop()) is not None and state not in transitions:
            transitions[state] = list_outcomes(state)
            pending += [next_state for action in transitions[state] for *_, next_state in action]
    values = dict.fromkeys([None, *transitions], np.zeros(len(weights)))
    for _ in range(30):
        values |= {
            state: np.max(
                [sum(p * (weights @ r + gamma * values[s]) for p, r, s in a) for a in actions], 0
            )
            for state, actions in transitions.items()
        }
    return values[start]


@pytest.mark.parametrize("gamma", [0.7, 0.9, 0.99, 1.0])
def test_resource_gathering_agrees_with_dynamic_programming(gamma):
    env = mo_gymnasium.make("resource-gathering-v0")
    env.reset()
    base_env = env.unwrapped

    def simulate_step(state, action, probability, uniform_sample):
        base_env.current_pos, (base_env.has_gold, base_env.has_gem) = np.array(state[:2]), state[2:]
        base_env.np_random = SimpleNamespace(random=lambda: uniform_sample)
        next_state, reward, terminated, *_ = base_env.step(action)
        return probability, reward, None if terminated else tuple(next_state)

    def list_outcomes(state):
        return [
            [simulate_step(state, a, 0.1, 0.0), simulate_step(state, a, 0.9, 1.0)] for a in range(4)
        ]

    weights = np.random.default_rng(0).dirichlet([0.5] * 3, 500)
    best = (weights @ find_reference_front(env, gamma).returns.T).max(axis=1)
    np.testing.assert_allclose(
        best, run_value_iteration(list_outcomes, (4, 2, 0, 0), weights, gamma)
    )


def test_deep_sea_treasure_agrees_with_dynamic_programming():
    base_env = mo_gymnasium.make("deep-sea-treasure-v0").unwrapped

    def simulate_step(state, action):
        base_env.current_state = np.array(state)
        next_state, reward, terminated, *_ = base_env.step(action)
        return [(1.0, reward, None if terminated else tuple(next_state))]

    weights = np.random.default_rng(0).dirichlet([1, 1], 200)
    exact = run_value_iteration(
        lambda s: [simulate_step(s, a) for a in range(4)], (0, 0), weights, 0.99
    )
    for name in ["deep-sea-treasure-v0", "steelyard/DeepSeaTreasure-v0"]:
        reference = find_reference_front(mo_gymnasium.make(name), 0.99)
        assert reference.label == "optimal"
        np.testing.assert_allclose((weights @ reference.returns.T).max(axis=1), exact, atol=1e-5)


def test_fruit_tree_lists_the_return_of_every_path():
    env = mo_gymnasium.make("fruit-tree-v0", depth=5)
    returns = []
    for path in itertools.product([0, 1], repeat=5):
        env.reset()
        returns.append(sum(0.9**step * env.step(action)[1] for step, action in enumerate(path)))
    np.testing.assert_allclose(find_reference_front(env, 0.9).returns, returns, rtol=1e-5)


@pytest.mark.parametrize("gamma", [0.9, 1.0])
def test_minecart_equals_the_returns_of_its_plans_at_any_discount(gamma):
    env = mo_gymnasium.make("minecart-deterministic-v0")
    returns = []
    for plan in json.loads(files("steelyard.envs").joinpath("minecart_plans.json").read_text()):
        env.reset()
        returns.append(sum(gamma**t * env.step(a)[1] for t, a in enumerate(plan["actions"])))
    np.testing.assert_allclose(find_reference_front(env, gamma).returns, returns, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "expected_mean"),
    [
        ("minecart-v0", 0.274),
        ("minecart-rgb-v0", 0.274),
        ("minecart-deterministic-v0", 0.306),
        ("steelyard/Minecart-v0", 0.274),
        ("steelyard/MinecartPixels-v0", 0.274),
        ("steelyard/MinecartDeterministic-v0", 0.306),
    ],
)
def test_each_minecart_gets_the_reference_for_its_noise(name, expected_mean):
    reference = find_reference_front(mo_gymnasium.make(name), 0.98)
    weights = np.random.default_rng(0).dirichlet([1, 1, 1], 200_000)
    assert reference.label == "best known"
    mean_scalarized_return = (weights @ reference.returns.T).max(axis=1).mean()
    assert mean_scalarized_return == pytest.approx(expected_mean, abs=0.003)


class Subclass(DeepSeaTreasure):
    pass


class EnvWithFront(gymnasium.Env):
    def __init__(self, front):
        self.front = front

    def pareto_front(self, gamma):
        return self.front


@pytest.mark.parametrize(
    "make",
    [
        lambda: mo_gymnasium.make("minecart-v0", frame_skip=2),
        lambda: mo_gymnasium.make("minecart-v0", incremental_frame_skip=False),
        lambda: mo_gymnasium.make("deep-sea-treasure-v0", max_episode_steps=10),
        lambda: MOClipReward(mo_gymnasium.make("deep-sea-treasure-v0"), 0, 0, 1),
        lambda: gymnasium.wrappers.StickyAction(gymnasium.make("steelyard/Minecart-v0"), 0.2),
        lambda: gymnasium.wrappers.TimeLimit(EnvWithFront([[1, 2]]), 50),
        lambda: mo_gymnasium.make("fishwood-v0"),
        Subclass,
    ],
)
def test_an_environment_that_may_differ_has_no_reference(make):
    assert find_reference_front(make(), 0.98) is None


def test_a_moved_mine_means_no_reference():
    env = mo_gymnasium.make("minecart-v0")
    env.unwrapped.mines[0].pos = np.array([0.3, 0.3])
    assert find_reference_front(env, 0.98) is None


def test_wrappers_that_preserve_the_returns_preserve_the_reference():
    env = gymnasium.wrappers.FlattenObservation(mo_gymnasium.make("deep-sea-treasure-v0"))
    assert len(find_reference_front(MORecordEpisodeStatistics(env), 0.98).returns) == 10


def test_a_user_may_define_a_front():
    assert find_reference_front(EnvWithFront([(1, 2), (2, 1)]), 0.9).returns.tolist() == [
        [1, 2],
        [2, 1],
    ]


@pytest.mark.parametrize("front", [None, [], [1, 2], [[1, 2], [3]], [[np.nan, 1]]])
def test_a_malformed_front_is_rejected(front):
    with pytest.raises(SteelyardError, match=r"EnvWithFront\.pareto_front"):
        find_reference_front(EnvWithFront(front), 0.9)
