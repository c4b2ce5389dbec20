import gymnasium
import numpy as np
import pytest

from steelyard.envs.factory import EnvFactory
from tests.vector_fakes import VECTOR_ENV_FACTORIES, TaggedVectorEnv, make_sync_env


def detect_capabilities(env):
    factory = EnvFactory(env)
    row_env, spaces = factory.row_env, factory.infer_spaces()
    return (
        row_env.stepper.can_reset_rows,
        row_env.has_row_seeds,
        row_env.detect_shared_noise(spaces),
    )


@pytest.mark.parametrize("name", VECTOR_ENV_FACTORIES)
def test_capabilities_are_detected(name):
    has_both = "batched" not in name or "both" in name
    expected = has_both or "reset_mask" in name, has_both or "row seeds" in name, False
    assert detect_capabilities(VECTOR_ENV_FACTORIES[name]()) == expected


def test_a_wrapper_that_drops_options_has_no_partial_resets():
    class OptionsDropper(gymnasium.vector.VectorWrapper):
        def reset(self, *, seed=None, options=None):
            return self.env.reset(seed=seed)

    assert detect_capabilities(OptionsDropper(make_sync_env())) == (False, True, False)


def test_seeds_are_not_passed_to_a_partial_reset_that_rejects_none():
    class IntegerSeedsEnv(TaggedVectorEnv):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=seed and np.array(seed, int).tolist(), options=options)

    env = IntegerSeedsEnv(supports_reset_mask=True, has_row_seeds=True)
    assert detect_capabilities(env) == (True, True, False)
    assert not EnvFactory(env).row_env.has_independent_rows


def test_constant_observations_are_no_evidence():
    env = gymnasium.wrappers.vector.TransformObservation(TaggedVectorEnv(), np.zeros_like)
    assert detect_capabilities(env) == (False, False, False)


@pytest.mark.parametrize(("shared_std", "expected"), [(0, False), (0.3, True)])
def test_shared_noise_is_detected_under_larger_independent_noise(shared_std, expected):
    class NoisyEnv(TaggedVectorEnv):
        def reset(self, *, seed=None, options=None):
            result = super().reset(seed=seed)
            self.offset = shared_std * self.generators[0].normal()
            return result

        def step(self, actions):
            observations, rewards, *rest = super().step(actions)
            noise = self.generators[0].normal(size=rewards.shape)
            return observations, rewards + self.offset + noise, *rest

    assert detect_capabilities(NoisyEnv(num_envs=16))[2] == expected
