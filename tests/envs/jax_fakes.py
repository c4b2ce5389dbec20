"""Small subclasses of `JaxEnv`."""

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple

from steelyard import JaxEnv, Objective


class Market(JaxEnv):
    """Action 1 buys one unit at the current step's price. It is mutable, and holds an array."""

    observation_space = Box(0, 3, (1,))
    action_space = Discrete(2)
    objectives = ("units", Objective("cost", direction="minimize"))
    time_limit = 3

    def __init__(self, prices=(1.0, 2.0, 4.0)):
        self.prices = np.array(prices, np.float32)

    def reset(self, key):
        return 0, jnp.zeros(1)

    def step(self, state, action, key):
        return state + 1, [state + 1], [action, action * jnp.asarray(self.prices)[state]], False


class Depot(JaxEnv):
    """Has composite spaces, and a PRNG key in its state."""

    observation_space = Dict(step=Discrete(3), noise=Box(0, 1, ()))
    action_space = Dict(
        flow=Box(0, 2, ()), route=Tuple([Discrete(2, start=1), MultiDiscrete([2, 3])])
    )
    objectives = ("output", Objective("cost", direction="minimize"))
    time_limit = 2

    def reset(self, key):
        return {"step": 0, "key": key}, {"step": 0, "noise": 0.0}

    def step(self, state, action, key):
        step, (route, gates) = state["step"] + 1, action["route"]
        observation = {"step": step, "noise": jax.random.uniform(state["key"])}
        reward = {"cost": route + gates.sum(), "output": action["flow"] * route}
        return {"step": step, "key": key}, observation, reward, False


def make_market(**members):
    """An instance of a subclass of `Market` with other attributes or methods."""
    return type("Market", (Market,), members)()
