import pytest

import steelyard
from steelyard.errors import SteelyardError
from steelyard.storage.serialization import save_safetensors
from steelyard.training.learner import Learner
from steelyard.training.learner_files import load_policy
from tests.fakes import FakeAgentConfig, JaxBandit, make_jax_factory


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("runs") / "run"
    # The settings of `test_trainer.py`, to share its compiled code.
    env = make_jax_factory(JaxBandit(time_limit=5, noise=0.1, termination_probability=0.2))
    settings = {"steps": 602, "gamma": 0.5, "copies": 4, "progress": False, "evaluate": False}
    steelyard.train(env, agent=FakeAgentConfig(), out=path, **settings)
    return path


def test_the_policy_file_of_a_run_loads(run_directory):
    assert load_policy(run_directory / "policy.safetensors").act([0, 0], [0, 1]) == 1


def test_other_files_are_rejected(tmp_path):
    save_safetensors(tmp_path / "other", {}, {})
    save_safetensors(tmp_path / "invalid", {"learner": {"step_count": -1}}, {})
    for name in ("other", "invalid", "absent"):
        with pytest.raises(SteelyardError, match=name):
            Learner.load(tmp_path / name)


@pytest.mark.parametrize(
    ("load", "name", "expected"),
    [
        (Learner.load, ".", r"is a run directory.*steelyard\.load\(.*steelyard\.resume\("),
        (Learner.load, "..", r"is a directory.*Learner\.save"),
        (Learner.load, "policy.safetensors", r"policy file of a run.*steelyard\.load\("),
        (Learner.load, "checkpoint.safetensors", r"run's checkpoint.*steelyard\.resume\("),
        (Learner.load, "run.json", r"run's run\.json.*steelyard\.load\("),
        (load_policy, "checkpoint.safetensors", r"run's checkpoint.*steelyard\.load\("),
        (load_policy, "episodes.csv", r"run's episodes\.csv.*steelyard\.load\("),
    ],
)
def test_a_path_from_a_valid_run_is_identified(run_directory, load, name, expected):
    with pytest.raises(SteelyardError, match=expected) as raised:
        load(run_directory / name)
    assert "damaged" not in str(raised.value)


def test_an_exported_model_is_identified(tmp_path):
    (tmp_path / "policy.onnx").write_bytes(b"model")
    with pytest.raises(SteelyardError, match=r"is an ONNX model.*onnxruntime"):
        Learner.load(tmp_path / "policy.onnx")
