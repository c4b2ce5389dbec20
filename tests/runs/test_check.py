import itertools
import os
import shlex

import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit

from steelyard.cli import arguments
from steelyard.errors import SteelyardError
from steelyard.objectives import Objective
from steelyard.runs import check as check_module
from steelyard.runs.check import check
from steelyard.runs.check.advice import suggest_steps
from tests.envs.fakes import ScriptedEnv, make_licensed_class, make_shared_engine_class


@pytest.fixture(autouse=True)
def limit_steps(monkeypatch):
    monkeypatch.setattr(check_module, "MAX_STEPS", 40)
    monkeypatch.setattr(check_module, "TIMEOUT_SECONDS", np.inf)
    monkeypatch.setattr(check_module, "SLOW_STEP_SECONDS", np.inf)


def test_the_report_shows_reward_ranges_and_episode_ends_and_escapes_names():
    env = TimeLimit(ScriptedEnv(lambda env: {"reward": [1000 * env.time, 0]}), 4)
    report = check(env, objectives=["<b>cost</b>", "wear\x1b[2J"])
    assert (report.episode_lengths, report.termination_count) == ((4,) * 10, 0)
    assert "<b>cost</b>  1000 to 4000, mean 2500" in str(report)
    assert r"wear\x1b[2J" in str(report)
    assert "always 0" in str(report)
    assert "one instance" in str(report)
    assert env.unwrapped.close_count == 0


@pytest.mark.parametrize(
    ("sample_reward", "seeding"),
    [
        (lambda env: env.np_random.random(), "repeatable"),
        (lambda env: np.random.random(), "global"),
        (lambda env: np.random.default_rng().random(), "ignored"),
        (lambda env: env.serial, "unseeded instances"),
    ],
)
def test_seeding_is_classified(sample_reward, seeding):
    serials = itertools.count()
    report = check(
        lambda: ScriptedEnv(lambda env: {"reward": [sample_reward(env)]}, serial=next(serials))
    )
    assert report.seeding == seeding
    assert "none ended" in str(report)


def test_mo_gymnasiums_minecart_is_reported_as_using_the_global_generator(monkeypatch):
    monkeypatch.setattr(check_module, "MAX_STEPS", 1000)
    assert check("minecart-v0").seeding == "global"


def test_the_command_comes_last_and_recommends_workers_for_a_slow_environment(monkeypatch):
    assert (
        check("fishwood-v0").format_lines()[-1]
        == "  steelyard train fishwood-v0 --steps 300000 --out runs/first"
    )
    monkeypatch.setattr(check_module, "SLOW_STEP_SECONDS", 0)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 4)
    assert "--workers 4" in check("fishwood-v0").command
    assert check(ScriptedEnv()).workers == 0


def test_masks_are_obeyed_or_reported():
    def script(env):
        return {"reward": [env.action, 0], "info": {"action_mask": [0, 1]}}

    assert check(ScriptedEnv(script, {"action_mask": [0, 1]})).rewards[:, 0].all()
    assert check(ScriptedEnv(script), ["cost", "wear"]).has_late_masks


def test_what_training_would_reject_is_rejected():
    with pytest.raises(SteelyardError, match="'objective_1' is inf at step 30"):
        check(ScriptedEnv(lambda env: {"reward": [0, np.inf]} if env.time == 30 else {}))


class RecordedDays(ScriptedEnv):
    def reset(self, *, seed=None, options=None):
        _, info = super().reset(seed=seed)
        return np.full(2, self.reset_count % self.day_count), info


@pytest.mark.parametrize("day_count", [365, 5])
def test_episodes_that_depend_on_the_reset_order_are_reported(day_count):
    report = check(lambda: TimeLimit(RecordedDays(day_count=day_count), 4))
    assert (report.seeding, report.instance_conflict) == ("reset order", None)


def test_the_largest_training_seed_is_tried():
    class SmallSeeds(ScriptedEnv):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=int(np.uint16(seed)))

    with pytest.raises(SteelyardError, match=r"OverflowError.*seed=2147483647.*seed % N"):
        check(SmallSeeds)


@pytest.mark.parametrize(
    ("make_class", "cause"),
    [(lambda: make_licensed_class(1), "no license"), (make_shared_engine_class, "interfere")],
)
def test_one_instance_is_recommended_where_two_cannot_run(make_class, cause):
    report = check(make_class())
    assert cause in str(report)
    assert (report.seeding, report.workers) == ("repeatable", 0)
    assert report.command == 'steelyard.train(env, steps=300000, copies=1, out="runs/first")'


def test_masks_from_a_method_are_obeyed():
    env = ScriptedEnv(lambda env: {"reward": [env.action, 0]}, action_masks=lambda: [0, 1])
    assert check(TimeLimit(env, 5)).rewards[:, 0].all()


def check_findings(script, objectives, time_limit=4):
    return check(TimeLimit(ScriptedEnv(script), time_limit), objectives).findings


def test_totals_are_shown_in_the_users_sign_and_unit():
    env = TimeLimit(ScriptedEnv(lambda env: {"reward": 0.0, "info": {"eur": env.time}}), 4)
    report = check(env, [Objective("cost", unit="EUR", direction="minimize", info_key="eur")])
    assert report.totals.tolist() == [[10]] * 10
    assert "cost  1 to 4, mean 2.5 EUR; minimized" in str(report)
    assert "cost  always 10 EUR; minimized" in str(report)


def test_an_objective_that_never_varies_is_reported():
    findings = check_findings(lambda env: {"reward": [0, env.time, env.action]}, [*"abc"])
    assert [finding.split(". ")[0] for finding in findings] == [
        "'a' never varies: it was 0 at every step",
        "'b' never varies: its total was 10 in every episode",
    ]


def test_a_constant_for_each_step_varies_with_the_episode_length():
    def script(env):
        return {"reward": [-1], "terminated": env.time > 2 and env.action == 1}

    assert check_findings(script, ["time"], time_limit=6) == ()


@pytest.mark.parametrize(
    ("objective", "sign", "is_reported"),
    [
        ("fuelCosts", 1, True),
        (Objective("x", info_key="gas_penalties"), 1, True),
        ("cost", -1, False),
        ("fuel_saved", 1, False),
        ("costume", 1, False),
        (Objective("x", direction="minimize"), -1, True),
        (Objective("cost", direction="minimize"), 1, False),
    ],
)
def test_probable_wrong_signs_are_reported(objective, sign, is_reported):
    def script(env):
        return {"reward": sign * env.action, "info": {"gas_penalties": env.action}}

    findings = check_findings(script, [objective])
    assert ["wrong sign" in finding for finding in findings] == [True] * is_reported


@pytest.mark.parametrize(
    ("length", "time_limit", "is_reported"),
    [(1, 10, True), (5, 100, True), (5, 20, False), (1, 1, False)],
)
def test_episodes_that_end_at_once_are_reported(length, time_limit, is_reported):
    def script(env):
        return {"reward": [env.action], "terminated": env.time == length}

    findings = check_findings(script, ["a"], time_limit)
    assert ["at once" in finding for finding in findings] == [True] * is_reported


def test_slower_simulators_get_fewer_steps():
    suggestions = [suggest_steps(seconds) for seconds in (0, 0.002, 0.01, 5)]
    assert suggestions == [300_000, 100_000, 20_000, 10_000]


def test_the_command_repeats_the_objectives_and_the_kwargs_that_are_not_secret():
    specs = [Objective("a, b", unit="K h", direction="minimize"), Objective("c")]
    env_kwargs = {"size": (1, 2), "token": "secret"}
    words = shlex.split(check("tests.envs.fakes:ScriptedEnv", specs, env_kwargs=env_kwargs).command)

    def get_values(option):
        return [value for word, value in itertools.pairwise(words) if word == option]

    assert arguments.parse_objectives(None, get_values("--objective")) == [specs[0], "c"]
    assert arguments.parse_env_kwargs(get_values("--env-kwarg")) == {
        "size": [1, 2],
        "token": "VALUE",
    }
