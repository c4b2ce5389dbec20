import pickle

import numpy as np
import pytest

from steelyard.errors import SteelyardError
from steelyard.policy.policy import Policy
from tests.fakes import JaxBandit, make_gymnasium_factory, make_policy, make_unbounded_table

ENV = make_gymnasium_factory(JaxBandit())


def test_a_stored_policy_keeps_its_parameters_calibration_table_and_settings():
    table = make_unbounded_table(np.float32([[1, 0], [0, 1]]), np.float32([[0, 1], [1, 0]]))
    policy = make_policy(ENV, q_values=np.eye(3, 2)[::-1], calibration_table=table)
    for restored in (Policy.from_stored(*policy.to_stored()), pickle.loads(pickle.dumps(policy))):
        assert restored.act([0, 0], [0, 1]) == 2
        assert (restored.config, restored.run_spec) == (policy.config, policy.run_spec)
        assert (restored.objectives, restored.gamma) == (JaxBandit.objectives, 0.5)
        assert restored.return_scale.tolist() == [1, 4]


def test_a_damaged_policy_is_rejected():
    description, arrays = make_policy(ENV).to_stored()
    run_spec = description["run_spec"]
    for change, expected_text in [
        ({"calibration_table_size": 10**12}, "calibration_table/weights"),
        ({"calibration_table_size": -1}, "calibration_table_size"),
        ({"run_spec": None}, "run_spec"),
        ({"run_spec": run_spec | {"objective_count": 3}}, "objective_count=3"),
        ({"run_spec": {k: v for k, v in run_spec.items() if k != "num_envs"}}, "num_envs"),
    ]:
        with pytest.raises(SteelyardError, match=f"{expected_text}.*intact copy"):
            Policy.from_stored(description | change, arrays)
    with pytest.raises(SteelyardError, match="float64"):
        Policy.from_stored(description, arrays | {"policy/return_scale": np.ones(2)})
