"""JAX's 64-bit mode changes neither results nor files, and stays on for the caller's code."""

from contextlib import contextmanager

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

import steelyard
from steelyard.storage.serialization import load_safetensors
from tests.fakes import FakeAgentConfig, GymnasiumBandit, JaxBandit, assert_same_arrays
from tests.stored_runs.make import FIXTURE_DIRECTORY
from tests.stored_runs.test_stored_runs import assert_same_actions


@contextmanager
def set_global_x64(is_enabled):
    previous = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", is_enabled)
    try:
        yield
    finally:
        jax.config.update("jax_enable_x64", previous)


class DtypeRecordingEnv(GymnasiumBandit):
    def __init__(self, dtypes):
        super().__init__(JaxBandit())
        self.dtypes = dtypes

    def step(self, action):
        self.dtypes.add(jnp.asarray(0.1).dtype.name)
        return super().step(action)


def test_a_simulator_keeps_float64_while_training_gives_the_32_bit_result():
    def train_policy(is_x64):
        dtypes = set()
        with set_global_x64(is_x64):
            run = steelyard.train(
                DtypeRecordingEnv(dtypes),
                agent=FakeAgentConfig(),
                steps=20,
                gamma=0.5,
                progress=False,
            )
        return dtypes, run.policy.to_stored()[1]

    (dtypes_64, arrays_64), (dtypes_32, arrays_32) = train_policy(True), train_policy(False)
    assert (dtypes_64, dtypes_32) == ({"float64"}, {"float32"})
    assert_same_arrays(arrays_64, arrays_32)


def test_a_learner_file_is_the_same_in_both_modes(tmp_path):
    for is_x64 in (True, False):
        with set_global_x64(is_x64):
            learner = steelyard.Learner(
                GymnasiumBandit(JaxBandit()), agent=FakeAgentConfig(), gamma=0.5
            )
            for _ in range(3):
                learner.act(np.zeros(2), [1, 2])
                learner.observe(np.zeros(2), [0.1, 0.2], False, False)
            learner.save(tmp_path / str(is_x64))
        with set_global_x64(not is_x64):
            assert steelyard.Learner.load(tmp_path / str(is_x64)).steps == 3
    assert_same_arrays(
        load_safetensors(tmp_path / "True")[1], load_safetensors(tmp_path / "False")[1]
    )


def test_a_32_bit_run_loads_acts_and_exports_in_64_bit_mode(tmp_path):
    directory = FIXTURE_DIRECTORY / "format-1-cac"
    with set_global_x64(True):
        policy = steelyard.load(directory)
        assert_same_actions(policy, directory)
        model_64 = steelyard.export(policy, tmp_path / "64.onnx").read_bytes()
    assert model_64 == steelyard.export(policy, tmp_path / "32.onnx").read_bytes()


def test_a_built_in_environment_is_the_same_in_both_modes():
    def reset_env(is_x64):
        with set_global_x64(is_x64):
            return gymnasium.make("steelyard/Landmarks-v0").reset(seed=1)[0]

    np.testing.assert_array_equal(reset_env(True), reset_env(False), strict=True)
