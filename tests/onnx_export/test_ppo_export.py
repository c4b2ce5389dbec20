import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple

from steelyard import SteelyardError, export
from steelyard.agents.ppo.config import PPO
from steelyard.envs.spaces.codec import Spaces
from steelyard.evaluation.controller_task import make_placeholder_policy
from steelyard.policy.policy import Policy
from tests.onnx_export.test_model import VECTOR, make_random_policy


def test_each_part_has_a_named_output_that_respects_the_mask(tmp_path):
    space = Dict([("mode", Discrete(3, start=1)), ("arm", Tuple([VECTOR, MultiBinary(2)]))])
    config = PPO(hidden=(8,), memory=True, memory_size=4)
    policy = Policy.from_stored(*make_random_policy(config, VECTOR, space, True).to_stored())
    session = onnxruntime.InferenceSession(export(policy, tmp_path / "policy.onnx"))
    names = [output.name for output in session.get_outputs()]
    assert names == ["action.mode", "action.arm.0", "action.arm.1", "next_memory", "valid"]

    masks = np.array([[0, 0, 1, 0, 1, 1, 0], [1, 1, 1, 0, 0, 1, 1]], bool)
    inputs = {"observation": np.ones((2, 3), np.float32), "weights": np.ones((2, 2), np.float32)}
    inputs["memory"] = np.zeros((2, policy.controller.memory_size), np.float32)
    mode, position, switches, _, valid = session.run(None, inputs | {"action_mask": masks})
    assert (mode[0], switches[0].tolist(), valid.tolist()) == (3, [1, 0], [True, False])
    expected = policy.act(np.ones(3), [1, 1], masks[0])
    np.testing.assert_allclose(position[0], expected["arm"][0], atol=1e-4)


def test_a_distribution_without_categorical_components_exports(tmp_path):
    policy = make_random_policy(PPO(hidden=(8,)), VECTOR, Box(0, 5, (2,)))
    session = onnxruntime.InferenceSession(export(policy, tmp_path / "policy.onnx"))
    action, _ = session.run(None, {"observation": [[1.0] * 3], "weights": [[1.0, 2.0]]})
    np.testing.assert_allclose(action[0], policy.act(np.ones(3), [1, 2]), atol=1e-4)


def test_parts_with_the_same_output_name_are_rejected(tmp_path):
    space = Dict({"arm": Tuple([Discrete(2)]), "arm.0": Discrete(2)})
    policy = make_placeholder_policy(Spaces(VECTOR, space, ("cost",)))
    with pytest.raises(SteelyardError, match=r"both be the output 'action\.arm\.0'"):
        export(policy, tmp_path / "policy.onnx")
