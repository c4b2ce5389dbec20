import numpy as np

from steelyard.jax_utils.control_flow import cond_in_place
from steelyard.training.device_state import DeviceState


def add_table(agent, state, is_due):
    return cond_in_place(
        is_due, lambda state: state | {"counts": state["counts"] + state["table"]}, state
    ), 0


def test_a_function_donates_only_the_buffers_that_it_writes():
    state = {"counts": np.zeros(2000, np.float32), "table": np.ones(2000, np.float32)}
    device = DeviceState(None, state)
    device.compile_functions({add_table: (np.True_,)})
    previous_state = device.state

    device.apply(add_table, np.True_)

    assert previous_state["counts"].is_deleted()
    assert device.state["table"] is previous_state["table"]
    np.testing.assert_array_equal(device.state["counts"], 1)


def test_a_function_is_not_passed_a_buffer_that_it_ignores():
    state = {name: np.ones(2000, np.float32) for name in ("counts", "table", "ignored")}
    device = DeviceState(None, state)
    device.compile_functions({add_table: (np.True_,)})
    device.state["ignored"].delete()

    device.apply(add_table, np.True_)

    np.testing.assert_array_equal(device.state["counts"], 2)
