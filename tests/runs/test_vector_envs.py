"""Vector environments in the public functions and commands."""

import functools
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.wrappers.vector import NormalizeObservation
from mo_gymnasium.wrappers.vector import MOAsyncVectorEnv
from typer.testing import CliRunner

import steelyard
from steelyard import Objective, SteelyardError
from steelyard.cli import app
from steelyard.envs.factory import EnvFactory, get_declared_spaces
from tests.fakes import get_transitions
from tests.runs.small_runs import resume_small_run, train_small_run
from tests.training.test_waiting_rows import assert_episodes_are_whole, assert_transitions_are_real
from tests.vector_fakes import (
    DISABLED,
    NEXT_STEP,
    SAME_STEP,
    MaskMethodEnv,
    TaggedEnv,
    TaggedVectorEnv,
    make_mo_sync_env,
    make_sync_env,
)

train = functools.partial(train_small_run, copies=None, steps=400)
MULTI_OBJECTIVE_ENV = functools.partial(TaggedEnv, has_vector_reward=True)


class UndeclaredModeEnv(TaggedVectorEnv):
    def __init__(self, mode):
        super().__init__(mode=mode)
        self.metadata = {}


class MissingFinalObservationEnv(TaggedVectorEnv):
    def step(self, actions):
        return *super().step(actions)[:4], {}


def test_only_an_instance_that_the_function_created_is_closed():
    created, own = [], TaggedVectorEnv()

    def make_env():
        created.append(TaggedVectorEnv())
        return created[-1]

    for env in (make_env, own, lambda: gymnasium.vector.VectorWrapper(own)):
        train(env=env)
    assert [env.closed for env in [*created, own]] == [True, False]


def test_a_cached_instance_is_not_closed():
    make_env = functools.cache(TaggedVectorEnv)
    train(env=make_env)
    assert not make_env().closed


@pytest.mark.slow
@pytest.mark.parametrize("make_env", [TaggedVectorEnv, make_mo_sync_env])
def test_a_run_is_repeatable_and_resumes_on_a_used_instance(make_env, tmp_path):
    env = make_env()
    first, second = train(tmp_path, env), train(env=make_env)
    np.testing.assert_array_equal(first.episodes.totals, second.episodes.totals)
    with warnings.catch_warnings(action="error"):
        resumed = resume_small_run(tmp_path, env, steps=440)
    assert resumed.steps == 440
    assert_transitions_are_real(resumed)
    with pytest.raises(SteelyardError, match=r"copies=4 .* num_envs=8"):
        resume_small_run(tmp_path, TaggedVectorEnv(num_envs=8), steps=480)


@pytest.mark.parametrize(
    ("make_env", "options", "message"),
    [
        (TaggedVectorEnv, {"workers": 2}, "workers=2 .* a vector environment"),
        (TaggedVectorEnv, {"copies": 2}, "copies=2 .* num_envs=4"),
        (lambda: NormalizeObservation(TaggedVectorEnv()), {}, "NormalizeObservation has running"),
        (
            lambda: make_sync_env(
                env_class=lambda: gymnasium.wrappers.NormalizeObservation(TaggedEnv())
            ),
            {},
            "in each sub-environment has running",
        ),
        (lambda: make_sync_env(env_class=MULTI_OBJECTIVE_ENV), {}, "MOSyncVectorEnv"),
        (lambda: MissingFinalObservationEnv(mode=SAME_STEP), {}, "no 'final_obs'"),
        (lambda: TaggedVectorEnv(mode="later"), {}, "unknown autoreset_mode 'later'"),
    ],
)
def test_an_unusable_vector_env_is_refused(make_env, options, message, tmp_path):
    with pytest.raises(SteelyardError, match=message):
        train(tmp_path / "run", make_env(), **options)
    assert not list(tmp_path.glob("run/*.safetensors"))


def test_an_animation_is_refused():
    with pytest.raises(SteelyardError, match="Cannot animate TaggedVectorEnv"):
        EnvFactory(TaggedVectorEnv).get_rendering_instance()


def test_an_undeclared_mode_is_inferred_or_refused():
    assert_transitions_are_real(train(env=UndeclaredModeEnv(SAME_STEP)))
    with pytest.warns(UserWarning, match="next-step autoreset is assumed"):
        assert_transitions_are_real(train(env=UndeclaredModeEnv(NEXT_STEP)))

    class SilentSameStepEnv(MissingFinalObservationEnv, UndeclaredModeEnv):
        pass

    with (
        warnings.catch_warnings(action="ignore"),
        pytest.raises(SteelyardError, match="declares no"),
    ):
        train(env=SilentSameStepEnv(SAME_STEP))


@pytest.mark.slow
@pytest.mark.parametrize("mode", [NEXT_STEP, SAME_STEP, DISABLED])
def test_the_mask_method_of_sub_environments_is_used(mode):
    transitions = get_transitions(train(env=make_sync_env(mode, MaskMethodEnv)).state)
    np.testing.assert_array_equal(transitions.action, transitions.inputs.observation[..., 0] % 3)


def test_info_values_that_gymnasium_truncates_are_reported():
    class IntegerZeroEnv(TaggedEnv):
        def step(self, action):
            *results, info = super().step(action)
            return *results, info | {"tag": 0.5 if action else 0}

    with pytest.warns(UserWarning, match=r"info\['tag'\] is an integer at some steps"):
        train(env=make_sync_env(env_class=IntegerZeroEnv))


def test_check_describes_a_vector_entry_point(monkeypatch):
    monkeypatch.setattr("steelyard.runs.check.MAX_STEPS", 100)
    env = gymnasium.make_vec("CartPole-v1", num_envs=2, max_episode_steps=12)
    report = steelyard.check(env, ["balance"])
    assert report.vector_summary == (
        "2 rows; autoreset: next-step; one seed for all rows; no partial resets"
    )
    assert (report.seeding, report.workers, max(report.episode_lengths)) == ("repeatable", 0, 12)
    assert report.totals[:, 0].tolist() == list(report.episode_lengths)
    assert EnvFactory(env).time_limit == 12


def test_declared_spaces_are_those_of_one_row():
    assert get_declared_spaces(TaggedVectorEnv()).action_space == Discrete(3)


@pytest.mark.slow
@pytest.mark.parametrize("mode", [NEXT_STEP, SAME_STEP, DISABLED, None])
def test_async_environments_train_and_evaluate(mode):
    def make_env():
        if mode is None:
            return MOAsyncVectorEnv([MULTI_OBJECTIVE_ENV] * 4)
        return gymnasium.vector.AsyncVectorEnv([MaskMethodEnv] * 4, autoreset_mode=mode)

    env = make_env()
    run = train(env=env)
    assert_transitions_are_real(run)
    assert_episodes_are_whole(run)
    front = steelyard.evaluate(run.policy, env, weights=[1, 1], episodes=200, baselines=False)
    assert front.totals[0, 0] == pytest.approx(3.5, abs=0.4)
    env.close()


@pytest.mark.slow
@pytest.mark.parametrize(("agent", "env_id"), [("cn", "CartPole-v1"), ("cac", "Pendulum-v1")])
def test_the_commands_take_make_vec(agent, env_id, tmp_path):
    env = ["--env-kwarg", f"id={env_id}", "--env-kwarg", "num_envs=4"]
    env += ["--env-kwarg", "max_episode_steps=15"]
    options = ["--agent", agent, "--steps", "600", "--evaluation-budget", "600"]
    options += ["--objective", "reward", "--out", str(tmp_path)]
    for arguments in (
        ["train", "gymnasium:make_vec", *env, *options],
        ["evaluate", str(tmp_path), "--env", "gymnasium:make_vec", *env, "--budget", "300"],
    ):
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
    run = steelyard.load_run(tmp_path)
    assert run.policy.run_spec.num_envs == 4
    assert run.episodes.length.max() == 15
    assert np.isfinite(run.front.totals).all()


class MatchingEnv(gymnasium.vector.VectorEnv):
    """The best mode is the observed one. Full power is best if output has the larger weight.

    An episode ends with probability 0.1 at each step, so rows wait for next-step autoresets.
    """

    metadata = {"autoreset_mode": NEXT_STEP}  # noqa: RUF012
    objectives = (
        Objective("output", info_key="output"),
        Objective("wear", info_key="wear", direction="minimize"),
    )
    num_envs = 32
    single_observation_space = Dict(target=Discrete(3), noise=Box(0, 1, (1,)))
    single_action_space = Dict(mode=Discrete(3), power=Box(0, 1, (1,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.has_ended = np.zeros(self.num_envs, bool)
        return self._observe()

    def _observe(self):
        self.target = self.np_random.integers(3, size=self.num_envs)
        observations = {"target": self.target, "noise": self.np_random.random((self.num_envs, 1))}
        return observations, {
            "action_mask": {"mode": np.arange(3) != (self.target[:, None] + 1) % 3}
        }

    def step(self, actions):
        assert (actions["mode"] != (self.target + 1) % 3).all()
        power, is_active = actions["power"][:, 0], ~self.has_ended
        values = {
            "output": power * is_active,
            "wear": (power + (actions["mode"] != self.target)) * is_active,
        }
        self.has_ended = is_active & (self.np_random.random(self.num_envs) < 0.1)
        observations, info = self._observe()
        return observations, np.zeros(self.num_envs), self.has_ended, False, info | values


@pytest.mark.slow
def test_ppo_learns_dict_actions_on_a_batched_env():
    run = steelyard.train(
        MatchingEnv,
        steps=60_000,
        baselines={"idle": lambda observation: {"mode": observation["target"], "power": [0]}},
        evaluation_budget=8_000,
        progress=False,
    )
    assert run.baselines["idle"].totals.tolist() == [0, 0]
    for target in range(3):
        observation, mask = (
            {"target": target, "noise": [0.5]},
            {"mode": np.arange(3) != (target + 1) % 3},
        )
        for weights, power in [([0.9, 0.1], 1), ([0.1, 0.9], 0)]:
            action = run.policy.act(observation, weights, mask)
            assert action["power"][0] == pytest.approx(power, abs=0.15)
        assert action["mode"] == target
