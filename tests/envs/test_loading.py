import sys
from pathlib import Path

import numpy as np
import pytest

from steelyard.envs.factory import EnvFactory
from steelyard.envs.pool import EnvPool
from steelyard.errors import SteelyardError

BOUNDED_DAM_SOURCE = """
import gymnasium, mo_gymnasium
def make(): return gymnasium.wrappers.TransformAction(
    mo_gymnasium.make("water-reservoir-v0"), lambda action: action, gymnasium.spaces.Box(0, 200, (1,)))
"""  # noqa: E501


@pytest.mark.parametrize("name", ["bounded_dam.py:make", "bounded_dam:make"])
def test_the_remedy_for_unbounded_actions_works_by_name(working_directory, name):
    with pytest.raises(SteelyardError, match="TransformAction"):
        EnvFactory("water-reservoir-v0").infer_spaces()
    (working_directory / "bounded_dam.py").write_text(BOUNDED_DAM_SOURCE)
    factory = EnvFactory(name)
    with EnvPool(factory, factory.infer_spaces(), 2) as pool:
        pool.reset([0, 1], [0, 0])
        penalty = pool.step([0, 1], np.array([[-1.0], [1.0]]), 1)[1][:, 1]
    assert penalty[0] < penalty[1]
    assert factory.to_json() == {"label": name}


def test_a_missing_extra_names_the_install_command(monkeypatch):
    for name in [name for name in sys.modules if "envs.mujoco." in name]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "mujoco", None)
    with pytest.raises(SteelyardError, match=r'pip install "gymnasium\[mujoco\]"'):
        EnvFactory("mo-hopper-v4").infer_spaces()


def test_relative_paths_survive_a_constructor_that_changes_directory(working_directory):
    (working_directory / "model").mkdir()
    (working_directory / "mover.py").write_text(
        "import os\nfrom tests.envs.fakes import ScriptedEnv\n"
        "def make():\n    os.chdir('model')\n    return ScriptedEnv()\n"
    )
    sys.path.append(str(Path(__file__).parents[2]))
    factory = EnvFactory("mover.py:make")
    spaces = factory.infer_spaces()
    with factory.enter_initial_directory():
        assert Path("mover.py").exists()
    for workers in (0, 1):
        with EnvPool(factory, spaces, 2, workers) as pool:
            assert pool.reset([0, 1], [0, 1])[0].shape == (2, 2)
    assert Path.cwd() == working_directory / "model"
