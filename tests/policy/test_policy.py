import numpy as np
import pytest

from steelyard.errors import SteelyardError
from tests.fakes import JaxBandit, make_gymnasium_factory, make_policy

ENV = make_gymnasium_factory(JaxBandit())
OBS = np.zeros(2, np.float32)


def test_the_action_follows_the_weights():
    policy = make_policy(ENV)
    requested_weights = [[5, 1], {"right": 1}, np.array([1e-60, 1e-60])]
    assert [policy.act(OBS, weights) for weights in requested_weights] == [0, 1, 2]
    assert JaxBandit.action_space.contains(policy.act(OBS, [1, 1]))


def test_reset_clears_the_memory():
    policy = make_policy(ENV, max_steps=2)
    assert [policy.act(OBS, [0, 1]) for _ in range(3)] == [1, 1, 0]
    policy.reset()
    assert policy.act(OBS, [0, 1]) == 1


def test_a_new_policy_of_the_same_shapes_is_not_compiled_again():
    first, second = make_policy(ENV), make_policy(ENV, q_values=np.eye(3, 2)[::-1])
    assert first.act(OBS, [1, 0]) == 0
    compile_count = first._apply_controller.func._jitted._cache_size()
    assert second.act(OBS, [1, 0]) == 2
    assert second._apply_controller.func is first._apply_controller.func
    assert first._apply_controller.func._jitted._cache_size() == compile_count


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ((OBS, [1, -1]), "left"),
        ((OBS, [1, 1, 1]), "left"),
        (([0, np.nan], [1, 1]), "observation"),
        (([0, 0, 0], [1, 1]), "observation"),
        ((OBS, [1, 1], [1, 1, 0]), "without action masks"),
    ],
)
def test_invalid_input_is_rejected_without_changing_the_memory(arguments, expected_text):
    policy = make_policy(ENV, max_steps=1)
    with pytest.raises(SteelyardError, match=expected_text):
        policy.act(*arguments)
    assert policy.act(OBS, [0, 1]) == 1


def test_a_masked_policy_needs_a_mask_and_applies_it():
    policy = make_policy(make_gymnasium_factory(JaxBandit(), masked=True))
    assert policy.act(OBS, [1, 0], action_mask=[0, 1, 1]) == 2
    with pytest.raises(SteelyardError, match="action_mask="):
        policy.act(OBS, [1, 0])
