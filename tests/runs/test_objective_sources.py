"""Whole runs whose objectives have units, directions and info keys, and whose envs take kwargs."""

import csv
import shutil

import numpy as np
import pytest

import steelyard
from steelyard import Objective, SteelyardError
from steelyard.envs.factory import EnvFactory
from steelyard.envs.pool import EnvPool
from steelyard.envs.references import find_reference_front
from steelyard.runs.load import get_env_factory
from steelyard.storage.run_directory import RunDirectory
from tests.envs.fakes import ScriptedEnv
from tests.fakes import GymnasiumBandit, JaxBandit
from tests.runs.small_runs import resume_small_run, train_small_run

COST = Objective("cost", unit="EUR", direction="minimize", info_key="eur")
ENV_KWARGS = {"price": 2.5, "token": "secret-token"}


class MeteredBandit(GymnasiumBandit):
    """Episodes of 3 steps, each with a scalar reward of 1 and a cost of `price`."""

    objectives = reward_space = None

    def __init__(self, price=1.0, token=None, last_metered_step=3):
        super().__init__(JaxBandit())
        self.price, self.last_metered_step = price, last_metered_step

    def step(self, action):
        observation, _, terminated, truncated, _ = super().step(action)
        is_metered = self.episode_step <= self.last_metered_step
        info = {"eur": np.array([self.price])} if is_metered else {"hour": 3}
        return observation, 1.0, terminated, truncated, info


def train_metered(out=None, objectives=(COST, "uptime"), **overrides):
    return train_small_run(out, MeteredBandit, objectives=objectives, **overrides)


@pytest.fixture(scope="module")
def metered_run(tmp_path_factory):
    return train_metered(tmp_path_factory.mktemp("metered"), env_kwargs=ENV_KWARGS)


@pytest.fixture
def run_path(metered_run, tmp_path):
    return shutil.copytree(metered_run.out, tmp_path / "run")


def test_the_log_has_totals_in_the_users_sign_beside_discounted_returns(metered_run):
    for log in (metered_run.episodes, RunDirectory(metered_run.out).load_episodes()):
        assert np.unique(log.totals, axis=0).tolist() == [[7.5, 3]]
        assert np.unique(log.returns, axis=0).tolist() == [[-2.5 * 1.75, 1.75]]
    with (metered_run.out / "episodes.csv").open(encoding="utf-8-sig") as file:
        row = next(csv.DictReader(file))
    frame = metered_run.episodes.to_pandas()
    assert list(frame) == list(row)
    assert (row["total cost"], frame["total cost"][0], frame["step"].dtype) == ("7.5", 7.5, int)


def test_a_loaded_policy_is_evaluated_on_the_raw_environment(metered_run):
    policy = steelyard.load(metered_run.out)
    front = steelyard.evaluate(policy, lambda: MeteredBandit(4), weights=[1, 1], episodes=2)
    assert policy.objective_specs == (COST, Objective("uptime"))
    assert front.returns.tolist() == [[-4 * 1.75, 1.75]]


def test_workers_receive_the_kwargs_and_the_objectives():
    def make_env(price):
        return ScriptedEnv(lambda env: {"info": {"eur": price}})

    factory = EnvFactory(make_env, {"price": 6})
    with EnvPool(factory, factory.infer_spaces(["a", COST, "b"]), 1, workers=1) as pool:
        pool.reset([0], [0])
        assert pool.step([0], [0], 1)[1].tolist() == [[1, -6, 0]]


def test_a_missing_key_is_rejected_before_the_run_starts_or_at_its_step(tmp_path):
    with pytest.raises(SteelyardError, match=r"info\['euro'\], which is missing\..*'eur'"):
        train_metered(tmp_path / "run", [Objective("cost", info_key="euro")])
    assert not (tmp_path / "run").exists()
    with pytest.raises(SteelyardError, match=r"'cost'.*is missing at step 9\..*'hour'"):
        train_metered(env_kwargs={"last_metered_step": 2})


def test_a_compiled_environment_follows_directions_and_has_no_info(uninterrupted_run):
    specs = ["left", Objective("right", direction="minimize")]
    episodes, plain = train_small_run(objectives=specs).episodes, uninterrupted_run.episodes
    # The fake agent's actions are random, so both runs have the same episodes.
    np.testing.assert_array_equal(episodes.totals, plain.totals)
    np.testing.assert_array_equal(episodes.returns, plain.returns * [1, -1])
    with pytest.raises(SteelyardError, match="info is empty"):
        train_small_run(objectives=[COST])


def test_a_reference_front_needs_the_declared_directions_and_sources():
    class EnvWithFront(ScriptedEnv):
        objectives = ("gain", Objective("wear", direction="minimize"))

        def pareto_front(self, gamma):
            return [[1, 2], [3, 5]]

    env, wear = EnvWithFront(), EnvWithFront.objectives[1]
    renamed = Objective("revenue", unit="EUR"), wear
    assert find_reference_front(env, 0.9, renamed).returns.tolist() == [[1, -2], [3, -5]]
    for specs in ([wear, wear], [*renamed, COST], [Objective("gain"), COST]):
        assert find_reference_front(env, 0.9, specs) is None


def test_resume_restores_stored_kwargs_and_asks_for_the_others(run_path):
    assert not any(b"secret" in path.read_bytes() for path in run_path.rglob("*.*"))
    with pytest.raises(SteelyardError, match=r"\['token'\].*--env-kwarg token=VALUE"):
        resume_small_run(run_path, MeteredBandit)
    run = resume_small_run(
        run_path, MeteredBandit, steps=1200, env_kwargs={"token": "secret-token"}
    )
    assert run.episodes.step[-1] > 1000
    assert set(run.episodes.totals[:, 0]) == {7.5}


def test_only_resume_accepts_other_kwargs_and_it_records_them(run_path):
    run_directory = RunDirectory(run_path)
    for name, value in (("price", 3), ("token", "other"), ("last_metered_step", 3)):
        with pytest.raises(SteelyardError, match=rf"\['{name}'\] differ"):
            get_env_factory(run_directory, MeteredBandit, ENV_KWARGS | {name: value})
    for env in (MeteredBandit(9), lambda: MeteredBandit(9)):
        with pytest.warns(UserWarning, match="takes no arguments"):
            assert get_env_factory(run_directory, env).first_instance.price == 9
    with pytest.warns(UserWarning, match=r"env_kwargs \['price'\]"):
        resume_small_run(run_path, MeteredBandit, env_kwargs=ENV_KWARGS | {"price": 3})
    factory = get_env_factory(run_directory, MeteredBandit, {"token": "secret-token"})
    assert factory.first_instance.price == 3


@pytest.mark.parametrize(
    ("env_id", "stored", "message"),
    [
        ("steelyard/Landmarks-v0", {"rules": "tests.fakes:JaxBandit"}, "damaged"),
        ("minecart-v0", {"config": 10_000}, "--env-kwarg config=VALUE"),
    ],
)
def test_stored_kwargs_cannot_name_code_or_files(run_path, env_id, stored, message):
    run_directory = RunDirectory(run_path)
    env_json = {"id": env_id, "label": env_id, "kwargs": stored}
    run_directory.save_settings(run_directory.load_settings() | {"env_factory": env_json})
    with pytest.raises(SteelyardError, match=message):
        get_env_factory(run_directory, None)


def test_the_progress_display_shows_totals_with_units(capsys):
    train_metered(progress=True, env_kwargs={"price": 2})
    assert "steps/s; cost 6 EUR, uptime 3 in 3 steps" in capsys.readouterr().err
