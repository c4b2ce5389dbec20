import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest

from steelyard.errors import SteelyardError
from tests.envs.fakes import make_pool


def test_exceptions_and_exit_codes_of_a_worker_are_reported():
    def script(env):
        if env.time == 1:
            return {"reward": [np.nan, 0]}
        return 1 / 0 if env.time == 2 else os._exit(3)

    with make_pool(script, num_envs=1, workers=1) as pool:
        assert "'cost' is nan at step 8" in str(pool.step([0], [0], 8)[5][0])
        with pytest.raises(ZeroDivisionError) as caught:
            pool.step([0], [0], 9)
        assert "in script" in caught.value.__notes__[0]
        with pytest.raises(SteelyardError, match="exit code 3"):
            pool.step([0], [0], 10)


def test_workers_report_errors_by_row_and_give_child_processes_an_empty_stdin():
    def script(env):
        command = [sys.executable, "-S", "-c", "import sys; sys.stdin.read()"]
        subprocess.run(command, timeout=20, check=True)
        return {"reward": [np.nan if env.action else 5, 0]}

    with make_pool(script, num_envs=3, workers=2) as pool:
        _, rewards, *_, errors = pool.step([1, 2, 0], [0, 0, 1], 10)
    assert rewards[:, 0].tolist() == [5, 5, 0]
    assert list(errors) == [2]
    assert "at step 12" in str(errors[2])


def test_an_unpicklable_factory_is_rejected():
    with pytest.raises(SteelyardError, match="workers=0"):
        make_pool(None, workers=1, lock=threading.Lock())


UNGUARDED_SCRIPT = """
import os, signal, time, gymnasium
from steelyard.envs.pool import EnvPool
from steelyard.envs.factory import EnvFactory
print("ready", flush=True)

class Stuck(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)
    def reset(self, seed=None, options=None):
        return 0, {}
    def step(self, action):
        print(os.getpid(), flush=True)
        time.sleep(60)

gymnasium.register("Stuck-v0", "__main__:Stuck")
factory = EnvFactory("Stuck-v0")
pool = EnvPool(factory, factory.infer_spaces(["cost"]), 1, workers=1)
signal.signal(signal.SIGINT, lambda *_: None)
os.killpg(0, signal.SIGINT)
pool.reset([0], [0])
pool.step([0], [0], 1)
"""


@pytest.mark.skipif(os.name != "posix", reason="uses process groups")
def test_a_worker_does_not_run_the_script_survives_ctrl_c_and_exits_with_its_parent(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(UNGUARDED_SCRIPT)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([sys.executable, script], start_new_session=True, **pipes) as parent:
        try:
            assert parent.stdout.readline() == "ready\n"
            worker = psutil.Process(int(parent.stdout.readline()))
        finally:
            parent.send_signal(signal.SIGKILL)
        kill_time = time.monotonic()
        assert parent.stdout.read() == "", "the pipe closes when the worker has exited too"
    assert time.monotonic() - kill_time < 50, f"{worker} ran until the end of its step"
