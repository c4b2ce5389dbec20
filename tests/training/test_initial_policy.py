"""`initial_policy`, for `train` and `Learner`."""

import functools
import shutil
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import steelyard
from steelyard import Objective, SteelyardError
from steelyard.storage.run_directory import RunDirectory
from steelyard.training.initial_policy import InitialPolicy
from tests.fakes import assert_same_arrays
from tests.runs.small_runs import assert_same_run
from tests.stored_runs.make import FIXTURE_DIRECTORY, LANDMARKS, SEA, get_tiny_settings

CN_RUN, CAC_RUN = FIXTURE_DIRECTORY / "format-1-cn", FIXTURE_DIRECTORY / "format-1-cac"
CALIBRATED_RUN = FIXTURE_DIRECTORY / "format-1-cn-calibrated-diverse"
QUIET = {"evaluate": False, "progress": False}
load_policy = functools.cache(steelyard.load)


def make_env(run=CN_RUN, **changes):
    spaces = load_policy(run).spaces
    attributes = {name: getattr(spaces, name) for name in ("observation_space", "action_space")}
    return SimpleNamespace(**attributes | changes)


def get_arrays(policy, part=""):
    arrays = policy.to_stored()[1].items()
    return {name: x for name, x in arrays if part in name and "calibration_table" not in name}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"env": LANDMARKS, "initial_policy": CN_RUN}, "initial_policy (does not fit|set obj)"),
        ({"objectives": ["time", "treasure"]}, r"has the objectives \['maximize treasure'"),
        ({"objectives": [Objective("treasure", direction="minimize"), "time"]}, "minimize trea"),
        ({"agent": "ppo"}, "agent is ppo, but initial_policy was trained with cn"),
        ({"hidden": (9,)}, r"hidden=\(9,\) differs from hidden=\(8,\)"),
        ({"agent": steelyard.CN(periods=(1,))}, "periods=.* differs"),
        ({"memory": True}, "memory=True differs"),
        ({"initial_policy": FIXTURE_DIRECTORY / "format-1-rc-adp"}, "with rc-adp, which cannot"),
        ({"initial_policy": FIXTURE_DIRECTORY / "absent"}, "does not exist"),
        ({"initial_policy": len}, "must be a Policy"),
    ],
)
def test_a_mismatch_is_refused_before_anything_is_written(arguments, message, tmp_path):
    arguments = {"env": SEA, "initial_policy": load_policy(CN_RUN)} | arguments
    with pytest.raises(SteelyardError, match=message):
        steelyard.train(**arguments, out=tmp_path / "run", **QUIET)
    assert not (tmp_path / "run").exists()
    with pytest.raises(SteelyardError, match=message):
        steelyard.Learner(**arguments)


def test_observation_bounds_may_change_but_no_other_part_of_a_space():
    policy = load_policy(CN_RUN)
    dtype = policy.spaces.observation_space.dtype
    env = make_env(observation_space=Box(0, 99, (2,), dtype))
    assert steelyard.Learner(env, initial_policy=policy).policy.objectives == policy.objectives
    for changes in ({"observation_space": Box(0, 99, (3,), dtype)}, {"action_space": Discrete(5)}):
        with pytest.raises(SteelyardError, match="initial_policy does not fit"):
            steelyard.Learner(make_env(**changes), initial_policy=policy)


def test_the_architecture_and_gamma_are_inherited_without_calibration_or_other_options():
    initial = InitialPolicy.load(CALIBRATED_RUN)
    assert initial.policy.controller.calibration_table is None
    assert initial.resolve_gamma(None)[1] == 0.9
    for agent in (None, "cn", steelyard.CN()):
        config = initial.inherit_config(agent, {"hidden": [8]})
        assert (config.hidden, config.periods) == ((8,), ())
        assert (config.capacity, config.batch_size) == (None, steelyard.CN.batch_size)


def test_the_critic_comes_from_an_intact_checkpoint_for_the_same_gamma(tmp_path):
    initial = InitialPolicy.load(CAC_RUN)
    stored = RunDirectory(CAC_RUN).load_checkpoint().arrays
    assert initial.critic.log_temperature == stored["runner/agent/params/log_temperature"]
    assert initial.resolve_gamma(None)[0].warm_start == "policy_and_critic"
    assert initial.resolve_gamma(0.123)[0].warm_start == "policy"
    checkpoint = shutil.copytree(CAC_RUN, tmp_path / "run") / "checkpoint.safetensors"
    checkpoint.write_bytes(b"damaged")
    with pytest.warns(UserWarning, match="a new one is fitted.*checkpoint.safetensors"):
        assert InitialPolicy.load(checkpoint.parent).critic is None
    checkpoint.unlink()
    assert InitialPolicy.load(checkpoint.parent).critic is None


@pytest.mark.slow
def test_a_learner_starts_as_the_policy_and_explores_little(tmp_path):
    policy, rng = load_policy(CN_RUN), np.random.default_rng(0)
    options = {"capacity": 64, "batch_size": 8, "diverse": False}
    learner = steelyard.Learner(make_env(), initial_policy=CN_RUN, **options)
    assert_same_arrays(get_arrays(learner.policy), get_arrays(policy))
    agreements = []
    for step, observation in enumerate(rng.integers(10, size=(400, 2))):
        agreements.append(learner.act(observation, [1, 2]) == policy.act(observation, [1, 2]))
        if step == 0:
            assert_same_arrays(get_arrays(learner.policy), get_arrays(policy))
        learner.observe(observation, [1e4, -1e4], step % 5 == 4, False)
        if step == 100:
            learner.save(tmp_path / "learner")
            learner = steelyard.Learner.load(tmp_path / "learner")
    assert np.mean(agreements) > 0.85
    for part in ("normalizer", "return_scale"):
        assert_same_arrays(get_arrays(learner.policy, part), get_arrays(policy, part))


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["cac", "ppo"])
def test_the_actor_waits_for_a_new_critic_and_resume_needs_no_original(agent, tmp_path):
    settings = get_tiny_settings(agent) | {"memory": True, "memory_size": 4}
    original = steelyard.train(**settings, out=tmp_path / "original")
    options = {k: x for k, x in settings.items() if k not in ("agent", "hidden", "memory")}
    options |= {"steps": 3000}

    def train(initial_policy, name):
        policies = {}
        steelyard.train(
            **options,
            initial_policy=initial_policy,
            out=tmp_path / name,
            callback=lambda progress: policies.update({progress.step: progress.policy}),
        )
        return policies

    def has_changed(policy, part=""):
        arrays = get_arrays(policy, part), get_arrays(original.policy, part)
        return not jax.tree.all(jax.tree.map(np.array_equal, *arrays))

    policies = train(original.policy, "without-critic")
    assert [has_changed(policies[step]) for step in (250, 500)] == [False, True]
    assert not has_changed(policies[3000], "preprocessor")
    assert not has_changed(policies[3000], "return_scale")
    assert has_changed(train(original.out, "with-critic")[250])

    shutil.rmtree(original.out)
    # Without these files, the directory is that of a run killed before its first checkpoint.
    ignore = shutil.ignore_patterns("checkpoint.*", "policy.*", "*.csv", "snapshots")
    killed = shutil.copytree(tmp_path / "with-critic", tmp_path / "killed", ignore=ignore)
    steelyard.resume(killed, callback=lambda progress: progress.step >= 1000, **QUIET)
    (killed / "initial_params.safetensors").unlink()
    steelyard.resume(killed, **QUIET)
    assert_same_run(killed, tmp_path / "with-critic")
