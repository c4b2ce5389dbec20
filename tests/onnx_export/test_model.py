import json
import re
from pathlib import Path

import gymnasium
import jax
import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from steelyard import CAC, CN, MN, RCADP, Objective, SteelyardError, export
from steelyard.agents import registry
from steelyard.envs.spaces.codec import Spaces
from steelyard.onnx_export import lowering
from steelyard.policy.calibration_table import CalibrationTable
from steelyard.policy.policy import Policy

OBJECTIVES = ("<b>cost</b>", "CO₂, kg")
COST = Objective(OBJECTIVES[0], unit="EUR", direction="minimize", info_key="eur")
VECTOR = Box(-2, 2, (3,))
SMALL = {"hidden": (16, 16), "capacity": 200}
CASES = {
    "masks": (CN(**SMALL), Dict(at=VECTOR, mode=Discrete(3)), Discrete(5, start=-1)),
    "memory": (CN(**SMALL, memory=True, memory_size=12), VECTOR, MultiDiscrete([2, 3])),
    "pixels": (CN(**SMALL, image_size=24), Box(0, 255, (3, 30, 40), np.uint8), Discrete(6)),
    "frame_stack": (CN(**SMALL, image_size=24), Box(0, 255, (2, 16, 20, 3), np.uint8), Discrete(6)),
    "policy_store": (MN.paper(**SMALL, stored_policies=3), VECTOR, Discrete(6)),
    "continuous": (CAC(**SMALL), VECTOR, Box(-30, 50, (2, 2))),
    "reservoir": (RCADP(), VECTOR, Box(-1, 1, (1,))),
}


def make_random_policy(config, observations, actions, has_action_masks=False):
    """Random parameters exercise every layer, which a new network's zeros would not."""
    spaces = Spaces(observations, actions, (COST, OBJECTIVES[1]), has_action_masks=has_action_masks)
    run_spec = spaces.make_run_spec(gamma=0.9, steps=1000)
    config = config.resolve_defaults(run_spec)
    agent = registry.build_agent(config, run_spec)
    rng = np.random.default_rng(0)

    def sample_leaf(path, leaf):
        if not np.issubdtype(leaf.dtype, np.floating):
            return np.ones(leaf.shape, leaf.dtype)
        if jax.tree_util.keystr(path).endswith(("std", "scale")):
            return rng.uniform(1, 2, leaf.shape).astype(np.float32) * (
                64 if spaces.has_image_observations else 1
            )
        std = max(leaf.shape[-2:]) ** -0.5 if leaf.ndim > 1 else 0.1
        return rng.normal(0, std, leaf.shape).astype(np.float32)

    shapes = jax.eval_shape(lambda: agent.get_policy(agent.init(jax.random.key(0))))
    policy_fn = jax.tree.map_with_path(sample_leaf, shapes)
    columns = [[1, 0], [0.3, 0.7], [0, 1]], [[3, 0], [2, 2], [0, 3]], 1.0, [0.1, 0.1]
    calibration_table = CalibrationTable._make(np.asarray(x, np.float32) for x in columns)
    return Policy(
        config,
        run_spec,
        spaces,
        policy_fn,
        np.ones(2),
        calibration_table if has_action_masks else None,
    )


@pytest.fixture(scope="module")
def policy():
    return make_random_policy(*CASES["masks"], has_action_masks=True)


@pytest.mark.parametrize("name", CASES)
def test_the_file_acts_like_the_policy(name, tmp_path):
    policy = make_random_policy(*CASES[name], has_action_masks=name == "masks")
    space, rng = policy.spaces.observation_space, np.random.default_rng(1)
    session = onnxruntime.InferenceSession(export(policy, tmp_path / "policy.onnx"))
    optional_inputs = ["action_mask"] * policy.spaces.has_action_masks + ["memory"] * bool(
        policy.controller.memory_size
    )
    assert [value_info.name for value_info in session.get_inputs()] == [
        "observation",
        "weights",
        *optional_inputs,
    ]
    metadata = session.get_modelmeta().custom_metadata_map
    assert (tuple(json.loads(metadata["objectives"])), metadata["gamma"]) == (OBJECTIVES, "0.9")
    assert json.loads(metadata["objective_specs"]) == [
        {"name": OBJECTIVES[0], "unit": "EUR", "direction": "minimize", "info_key": "eur"},
        {"name": OBJECTIVES[1], "unit": "", "direction": "maximize", "info_key": None},
    ]

    space.seed(1)
    feeds = {"memory": np.zeros((1, policy.controller.memory_size), np.float32)}
    distinct_actions, errors = set(), []
    for _ in range(60):
        observation, weights = space.sample(), rng.uniform(0, 9, 2)
        mask = rng.permutation([1, 1, 0, 0, 0]) if policy.spaces.has_action_masks else None
        flat = (
            observation
            if policy.spaces.has_image_observations
            else gymnasium.spaces.flatten(space, observation)
        )
        feeds |= {"observation": np.float32([flat]), "weights": np.float32([weights])}
        feeds["action_mask"] = np.array([mask], bool)
        outputs = session.run(
            None, {value_info.name: feeds[value_info.name] for value_info in session.get_inputs()}
        )
        feeds["memory"] = outputs[1]
        assert outputs[-1].tolist() == [True]
        errors.append(np.abs(outputs[0][0] - policy.act(observation, weights, mask)).max())
        assert policy.spaces.action_space.contains(outputs[0][0])
        distinct_actions.add(outputs[0].tobytes())
    assert len(distinct_actions) > 1
    assert max(errors) <= 1e-4
    output_names = [value_info.name for value_info in session.get_outputs()]
    assert output_names == ["action", *["next_memory"] * ("memory" in optional_inputs), "valid"]

    inputs = {
        value_info.name: feeds[value_info.name].repeat(2, axis=0)
        for value_info in session.get_inputs()
    }
    inputs["observation"][0].flat[0] = 255.5 if policy.spaces.has_image_observations else np.nan
    _, *next_memory, valid = session.run(None, inputs)
    assert valid.tolist() == [False, True]
    if next_memory:
        np.testing.assert_array_equal(next_memory[0][0], inputs["memory"][0])


def test_valid_is_false_exactly_where_the_policy_raises(policy, tmp_path):
    session = onnxruntime.InferenceSession(export(policy, tmp_path / "policy.onnx"))
    defaults = {"at": [0.5, -1, 2], "mode": 1, "weights": [1, 2], "mask": [1, 0, 1, 1, 0]}
    accepted = [{"at": [1e6, 0, 0]}, {"weights": [-0.0, 1]}]
    accepted += [{"weights": row} for row in ([3e38, 2e38], [1e38, 3e38], [1e-45, 0], [0, 1e-40])]
    rejected = [{"mode": 3}, {"mask": [0] * 5}, {"at": [0, np.nan, 0]}, {"at": [-np.inf, 0, 0]}]
    rejected += [{"weights": row} for row in ([0, 0], [1, -1e-40], [np.nan, 1], [1, np.inf])]
    for changes in accepted + rejected:
        at, mode, weights, mask = (defaults | changes).values()
        inputs = {
            "observation": np.float32([[*at, *(np.arange(3) == mode)]]),
            "weights": np.float32([weights]),
            "action_mask": np.array([mask], bool),
        }
        action, valid = session.run(None, inputs)
        assert valid.tolist() == [changes in accepted], changes
        if valid[0]:
            assert action[0] == policy.act({"at": at, "mode": mode}, weights, mask)
        else:
            with pytest.raises(SteelyardError):
                policy.act({"at": at, "mode": mode}, weights, mask)


def test_the_documented_controller_raises_on_invalid_inputs(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/deploying.md").read_text(encoding="utf-8")
    namespace = {}
    exec(re.search(r"```python\n(import json.*?)```", manual, re.DOTALL)[1], namespace)
    policy = make_random_policy(*CASES["memory"])
    controller = namespace["Controller"](export(policy, tmp_path / "policy.onnx"))
    for observation in np.float32([[1, 0, -1], [0.5, 2, 0]]):
        with pytest.raises(ValueError, match="Invalid observation"):
            controller.act(observation, [0, 0])
        expected = policy.act(observation, [1, 2])
        np.testing.assert_array_equal(controller.act(observation, [1, 2]), expected)


@pytest.mark.filterwarnings("error")
def test_observation_bounds_may_be_the_extremes_of_any_dtype(tmp_path):
    limits = [np.finfo(dtype) for dtype in (np.float16, np.float32, np.float64)]
    limits += [np.iinfo(dtype) for dtype in (np.int8, np.int32, np.int64, np.uint64)]
    parts = [Box(limit.min, limit.max, (1,), limit.dtype) for limit in limits]
    parts += [Box(0, 1, (1,), bool), MultiDiscrete([2, 2, 3], start=[-1, 0, 5]), MultiBinary(2)]
    policy = make_random_policy(CN(**SMALL), Tuple(parts), Discrete(3))
    assert export(policy, tmp_path / "policy.onnx").exists()


def test_a_model_that_accepts_invalid_inputs_is_not_written(policy, tmp_path, monkeypatch):
    monkeypatch.setitem(lowering._ELEMENTWISE_OPS, "and", "Or")
    with pytest.raises(SteelyardError, match="valid=True for nan in observation"):
        export(policy, tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())


def test_a_wrong_model_never_replaces_the_file(policy, tmp_path, monkeypatch):
    out = tmp_path / "policy.onnx"
    out.write_text("in production")
    monkeypatch.setitem(lowering._LOWERING_RULES, "argmax", lowering._LOWERING_RULES["argmin"])
    with pytest.raises(SteelyardError, match="differs from the policy"):
        export(policy, out)
    assert out.read_text() == "in production"


def test_bad_arguments_are_rejected(policy, tmp_path):
    with pytest.raises(SteelyardError, match=r"ends in \.onnx"):
        export(policy, tmp_path / "policy.safetensors")
    with pytest.raises(SteelyardError, match="no run to open"):
        export(tmp_path, tmp_path / "policy.onnx")
    with pytest.raises(SteelyardError, match="needs a policy"):
        export(None, tmp_path / "policy.onnx")
