from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from steelyard.agents.rc_adp.actions import NormalizedActionSpace


def test_find_best_action_wraps_an_angle_and_clips_at_a_bound():
    def compute_value(action):
        return jnp.cos(jnp.pi * (action[0] - 0.95)) - (action[1] + 0.3) ** 2 + action[2]

    best = jax.jit(partial(NormalizedActionSpace(3, (0,)).find_best_action, compute_value))()
    np.testing.assert_allclose(best, [0.95, -0.3, 1], atol=0.01)
