import functools
import sys
import warnings

import pytest

from steelyard.storage.run_directory import (
    RunDirectory,
)
from tests.fakes import GymnasiumBandit
from tests.runs.small_runs import (
    BANDIT,
    STEPS,
    read_directory_contents,
    resume_small_run,
    train_small_run,
)


class ScaledBandit(GymnasiumBandit):
    def __init__(self, reward_scale=1):
        super().__init__(BANDIT)
        self.reward_scale = reward_scale

    def step(self, action):
        observation, reward, *others = super().step(action)
        return observation, self.reward_scale * reward, *others


def test_the_same_environment_in_another_form_is_no_change(tmp_path):
    (path := tmp_path / "simulator.py").write_text(
        "from tests.fakes import JaxBandit, GymnasiumBandit\n"
        "class Simulator(GymnasiumBandit):\n"
        "    def __init__(self):\n"
        "        super().__init__(JaxBandit())\n"
    )
    output_directory = tmp_path / "run"
    train_small_run(output_directory, f"{path}:Simulator", copies=1)
    before = read_directory_contents(output_directory)
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="error"):
        patch.syspath_prepend(tmp_path)
        simulator = __import__("simulator").Simulator
        for env in ("simulator:Simulator", simulator, simulator()):
            resume_small_run(output_directory, env)
    del sys.modules["simulator"]
    assert read_directory_contents(output_directory) == before


def test_a_changed_environment_is_recorded_and_measured_again(tmp_path):
    options = {"evaluate": True, "report": False}
    first = train_small_run(tmp_path, functools.partial(ScaledBandit, 1), copies=1, **options)
    changed = functools.partial(ScaledBandit, 7654321)
    with pytest.warns(UserWarning, match="code or arguments"):
        second = resume_small_run(tmp_path, changed, **options)
    assert second.front.returns.max() / first.front.returns.max() == pytest.approx(7654321, rel=0.3)
    with warnings.catch_warnings(action="error", category=UserWarning):
        resume_small_run(tmp_path, changed)
    expected_change = {"step": STEPS, "old_env": "partial", "new_env": "partial"}
    assert RunDirectory(tmp_path).load_settings()["env_changes"] == [expected_change]
    assert "7654321" not in (tmp_path / "run.json").read_text()
