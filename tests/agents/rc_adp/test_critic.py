from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from steelyard import RCADP
from steelyard.agents.rc_adp.critic import Critic
from steelyard.specs import RunSpec

RUN_SPEC = RunSpec(observation_shape=(3,), objective_count=2, gamma=0.8, action_size=1, angles=(0,))


def test_gradient_and_incremental_actor_match_automatic_differentiation():
    rng = np.random.default_rng(0)
    state, memory, weights = rng.normal(size=3), rng.normal(size=21) / 4, np.array([0.3, 0.7])

    @jax.jit
    def compute_actual_and_expected():
        critic = Critic.create(RCADP.paper(size=20, step_size=2), RUN_SPEC, jax.random.key(0))
        model, readout = (
            rng.normal(size=critic.transition_model.shape) / 100,
            rng.normal(size=(1, 2, 20)),
        )
        critic = replace(critic, transition_model=jnp.array(model), readout=jnp.array(readout))

        def compute_value(state):
            return weights @ critic.readout[0] @ critic.activity(memory, state)

        def compute_next_value(action):
            return compute_value(
                state + critic.motion(state, action) - critic.motion(state, previous_action)
            )

        previous_action = memory[20:]
        state_gradient = critic.gradient(
            critic.activity(memory, state), weights @ critic.readout[0]
        )
        analytic = state_gradient, critic.greedy(memory, state, weights)
        return analytic, (
            jax.grad(compute_value)(state),
            previous_action + 2 * jax.grad(compute_next_value)(previous_action),
        )

    for analytic, automatic in zip(*compute_actual_and_expected(), strict=True):
        np.testing.assert_allclose(analytic, automatic, atol=1e-5)
