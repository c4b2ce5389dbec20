"""Baselines through `evaluate`, on tasks whose totals and best constants are known."""

import functools
import json

import gymnasium
import numpy as np
import pytest

from steelyard.envs.factory import EnvFactory
from steelyard.errors import SteelyardError
from steelyard.evaluation.baselines import check_baselines, parse_baselines
from steelyard.evaluation.evaluate import evaluate
from steelyard.objectives import Objective
from steelyard.pareto.front import Front
from tests.fakes import REWARDS, GymnasiumBandit, JaxBandit, make_jax_factory, make_policy

COST = Objective("cost", unit="EUR", direction="minimize", info_key="cost")
COLD = Objective("cold", direction="minimize", info_key="cold")


class TwoStageEnv(GymnasiumBandit):
    """`REWARDS` at the first step. At the second, action 0 earns 1 of each and the others 0.

    Both steps add noise that no action affects, a hundred times larger than the rewards.
    """

    def __init__(self):
        super().__init__(JaxBandit(time_limit=2, noise=100))

    def step(self, action):
        observation, reward, *rest = super().step(action)
        if self.episode_step == 2:
            reward = reward - REWARDS[action] + (action == 0)
        return observation, reward, *rest


class HeaterEnv(gymnasium.Env):
    """Four steps whose demand alternates between 2 and 6. The bill has a random standing charge."""

    observation_space = gymnasium.spaces.Dict(demand=gymnasium.spaces.Discrete(7))
    action_space = gymnasium.spaces.Box(0, 8, (1,))

    def __init__(self, price=1):
        self.price = price

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return {"demand": 2}, {}

    def step(self, action):
        shortage = max((2, 6)[self.time % 2] - action[0], 0)
        info = {"cost": self.price * action[0] + self.np_random.integers(100), "cold": shortage}
        self.time += 1
        return {"demand": (2, 6)[self.time % 2]}, 0.0, self.time == 4, False, info


class Sequence:
    """Plays `actions` in order, and fails if an episode lacks its reset or is interleaved."""

    def __init__(self, *actions):
        self.actions = actions

    def reset(self):
        self.step = 0

    def __call__(self, observation):
        assert observation[0] == self.step
        self.step += 1
        return self.actions[self.step - 1]


def evaluate_two_stages(baselines=None, **policy_options):
    policy = make_policy(TwoStageEnv, **policy_options)
    return evaluate(policy, TwoStageEnv, budget=700, baselines=baselines)


@pytest.fixture(scope="module")
def optimal_front():
    """The policy maximizes the first step's utility, and then takes action 0."""
    return evaluate_two_stages({"late": Sequence(2, 1), "best": Sequence(2, 0)}, max_steps=1)


def test_paired_differences_cancel_the_noise(optimal_front):
    baseline = optimal_front.baselines["late"]
    first_rewards = REWARDS[(optimal_front.weights[baseline.rows] @ REWARDS.T).argmax(axis=1)]
    assert baseline.rows.tolist() == optimal_front.non_dominated.tolist()
    assert baseline.total_stds.min() > 30
    np.testing.assert_allclose(baseline.differences, first_rewards + 1 - 0.7, atol=1e-3)
    assert np.ptp(baseline.difference_intervals, axis=-1).max() < 1e-2
    assert set(baseline.relations) == {"dominates"}
    assert "dominates 'late' at 3 of its 3 points" in baseline.conclusion


def test_an_optimal_policy_outperforms_every_baseline_even_one_on_its_front(optimal_front):
    assert all(baseline.is_outperformed for baseline in optimal_front.baselines.values())
    assert "the same totals as 'best'" in optimal_front.baselines["best"].conclusion
    constant = optimal_front.baselines["constant"]
    assert constant.description == "always action 0"
    # Always 0 earns (2, 1), and the policy the best of (2, 1), (1, 2) and (1.7, 1.7), whose
    # ranges are 1. For w = (1 - x, x) the gain is max(0, 2x - 1, x - 0.3), which averages 0.29.
    assert constant.utility_gain == pytest.approx(0.29, abs=0.05)


def test_baselines_survive_json(optimal_front):
    stored = json.loads(json.dumps(optimal_front.to_json(), allow_nan=False))
    restored = Front.from_json(stored).baselines["late"]
    for name, value in vars(optimal_front.baselines["late"]).items():
        np.testing.assert_equal(getattr(restored, name), value)


def test_a_policy_that_is_worse_than_a_constant_is_not_better():
    baselines = evaluate_two_stages({"best": Sequence(2, 0)}).baselines
    assert baselines["constant"].utility_gain_interval[1] < 0
    assert baselines["constant"].is_outperformed is baselines["best"].is_outperformed is False
    assert "the policy is worse than 'best'" in baselines["best"].conclusion


def test_a_policy_that_equals_the_constants_is_not_better():
    env = GymnasiumBandit(JaxBandit(noise=5))
    baselines = evaluate(make_policy(env), env, budget=900).baselines
    constants = [baseline for baseline in baselines.values() if baseline.kind == "constant"]
    assert constants[0].description == "always action 2"
    assert len({baseline.description for baseline in constants}) == 3
    assert {(item.utility_gain, item.is_outperformed) for item in constants} == {(0, False)}


def test_a_controller_beyond_the_front_is_not_outperformed_despite_a_mean_gain():
    # The policy has (2, 1) and (1, 2), which average 1.75; the controller has (1.7, 1.7).
    extremes = REWARDS * [[1], [1], [0]]
    front = evaluate_two_stages({"middle": Sequence(2, 0)}, max_steps=1, q_values=extremes)
    baseline = front.baselines["middle"]
    assert baseline.utility_gain > 0
    assert (baseline.relations, baseline.is_outperformed) == (("trade_off",) * 2, False)
    assert "'middle' lies beyond the policy's front" in baseline.conclusion


def test_a_callable_is_evaluated_in_the_users_units():
    front = evaluate(
        lambda observation: observation["demand"],
        HeaterEnv,
        objectives=[COST, COLD],
        env_kwargs={"price": 10},
        baselines={"full": lambda _: 8},
        budget=1_200,
    )
    full = front.baselines["full"]
    assert (front.totals.shape, front.totals[0, 1]) == ((1, 2), 0)
    low, high = front.total_intervals[0, 0]
    assert low < 160 + 4 * 49.5 < high
    assert (full.differences.tolist(), full.relations) == ([[-160, 0]], ("dominates",))
    assert "cost is 160 EUR lower, cold is the same" in full.conclusion
    descriptions = {item.description for item in front.baselines.values()}
    assert {"always action 0", "always action 2", "always action 6"} <= descriptions


def test_controllers_share_the_seeds_of_a_compiled_environment():
    env = make_jax_factory(JaxBandit(time_limit=5, noise=0.1, termination_probability=0.2))
    baselines = {"same": lambda _: 2}
    front = evaluate(make_policy(env), env, weights=[1, 1], episodes=300, baselines=baselines)
    assert np.abs(front.baselines["same"].differences).max() < 1e-6
    assert front.baselines["constant"].differences.tolist() == [[0, 0]]
    random = front.baselines["random"]
    np.testing.assert_allclose(random.totals / random.length, REWARDS.mean(axis=0), atol=0.2)
    assert random.total_stds.min() > 0.5


def test_a_lambda_runs_beside_workers():
    env = functools.partial(GymnasiumBandit, JaxBandit(noise=0.1))
    baselines = {"same": lambda _: 2}
    options = {"weights": [1, 1], "episodes": 20, "workers": 1, "baselines": baselines}
    front = evaluate(make_policy(env), env, **options)
    assert front.baselines["same"].differences.tolist() == [[0, 0]]


def test_every_baseline_honours_masks():
    env = GymnasiumBandit(JaxBandit(), masked=True)  # It asserts that each action is allowed.
    baselines = {"first": lambda _, action_mask: action_mask.argmax()}
    front = evaluate(make_policy(env), env, weights=[1, 0], episodes=60, baselines=baselines)
    assert front.notes == ()
    assert front.baselines["first"].totals.tolist() == [2, 1]
    assert front.baselines["constant"].totals.tolist() == [2, 1]
    assert front.baselines["random"].episodes > 1


def test_a_late_failure_omits_the_baseline_and_keeps_its_message_out_of_the_front():
    env, calls = GymnasiumBandit(JaxBandit(noise=0.1)), []

    def fail_later(observation):
        calls.append(observation)
        if len(calls) > 4:
            raise ValueError("token=secret")
        return 0

    with pytest.warns(UserWarning, match="'flaky'") as caught:
        front = evaluate(make_policy(env), env, budget=900, baselines={"flaky": fail_later})
    assert "token=secret" in str(caught[0].message)
    assert front.notes == ("The baseline 'flaky' is omitted. Its episode raised ValueError.",)
    assert {"constant", "random"} <= front.baselines.keys() - {"flaky"}


@pytest.mark.parametrize(
    ("baselines", "message"),
    [
        ([len], "Give a dict"),
        ({"random": len}, "reserved"),
        ({"constant 2": len}, "reserved"),
        ({"rule": 1}, "not callable"),
        ({"rule": "missing.py:rule"}, "'rule' cannot be loaded.*no file"),
        ({"rule": lambda observation: 1 / 0}, "'rule' raised ZeroDivisionError at step 1"),
        ({"rule": Sequence(1, 0, 3)}, "returned 3 at step 3.*not in the action space"),
        ({"rule": lambda _: 1.5}, "not in the action space"),
        ({"rule": lambda _: None}, "not in the action space"),
        ({"rule": lambda _: 1}, "at step 2.*mask forbids"),
    ],
)
def test_a_bad_baseline_is_refused(baselines, message):
    env_factory = EnvFactory(GymnasiumBandit(JaxBandit(), masked=True))
    with pytest.raises(SteelyardError, match=message):
        check_baselines(parse_baselines(baselines), env_factory, env_factory.infer_spaces())


def test_a_class_in_a_file_is_loaded_and_its_check_is_counted(tmp_path):
    (tmp_path / "rule.py").write_text("class Rule:\n    def __call__(self, _):\n        return 1\n")
    controllers = parse_baselines({"rule": f"{tmp_path}/rule.py:Rule"})
    env_factory = EnvFactory(GymnasiumBandit(JaxBandit()))
    assert check_baselines(controllers, env_factory, env_factory.infer_spaces()) == 3
