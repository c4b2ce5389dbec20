"""An operations task on the serial chain of gym-invmgmt, by Reza Barati (MIT license).

https://github.com/r2barati/gym-invmgmt
"""

import gym_invmgmt
import numpy as np
from gymnasium import spaces
from operations_simulator import Simulator
from operations_third_party import ThirdPartyTask

OBJECTIVES = ("profit", "backlog", "inventory")
FACTORY_CAPACITY = 100
LEAD_TIME = 4


class SupplyChainModel(Simulator):
    """The state is the last demand, the backlog, the three stocks and the two pipelines."""

    objectives = OBJECTIVES
    horizon = 30

    def draw_episode(self, rng):
        return [0, 0, 100, 100, 200] + [0] * 2 * LEAD_TIME, rng.poisson(20, (self.horizon, 1))

    @staticmethod
    def get_pipelines(state):
        """The units in transit to the retailer and to the distributor, earliest arrival first."""
        return state[5 : 5 + LEAD_TIME], state[5 + LEAD_TIME : 5 + 2 * LEAD_TIME]

    def transition(self, time, state, action, noise, minimum=min, maximum=max):
        backlog, retailer, distributor, factory = state[1:5]
        (delivered, *downstream), (received, *upstream) = self.get_pipelines(state)
        downstream.append(minimum(action[0], distributor))
        upstream.append(minimum(action[1], factory))
        sales = minimum(backlog + noise[0], retailer + delivered)
        backlog = backlog + noise[0] - sales
        retailer = retailer + delivered - sales
        distributor = distributor + received - downstream[-1]
        factory = factory + action[2] - upstream[-1]
        holding_cost = 0.03 * retailer + 0.02 * distributor + 0.01 * factory
        transit_cost = 0.01 * sum(downstream) + 0.005 * sum(upstream)
        production_cost = 0.5 * action[2] + 0.01 * upstream[-1]
        profit = 2 * sales - production_cost - holding_cost - transit_cost - 0.1 * backlog
        stocks = retailer, distributor, factory
        next_state = noise[0], backlog, *stocks, *downstream, *upstream
        return next_state, (profit, -backlog, -sum(stocks)), False

    def apply_rule(self, parameters, time, state):
        """An echelon base-stock rule, whose levels fall to the demand left in the episode."""
        *levels, demand_rate, final_stock = parameters
        final_level = demand_rate * (self.horizon - time) + final_stock
        position, orders = -state[1], []
        pipelines, delays = (*self.get_pipelines(state), ()), (4, 9, 10)
        for level, stock, pipeline, delay in zip(
            levels, state[2:5], pipelines, delays, strict=True
        ):
            position = position + stock + sum(pipeline)
            order = np.clip(np.minimum(level, final_level) - position, 0, FACTORY_CAPACITY)
            # `delay` is the number of periods until an order can be sold.
            orders.append(order * (time + delay < self.horizon))
        return orders


class SupplyChain(ThirdPartyTask):
    """Thirty periods of orders by a retailer, a distributor and a factory: `Serial-v0`.

    The package allows orders of up to 3,200 units; here the limit is the factory's capacity. The
    backlog and the inventory come from `info`, and their totals are in unit-periods.
    """

    objectives = OBJECTIVES
    units = np.array([200.0, 500.0, 2000.0])
    action_space = spaces.Box(0, FACTORY_CAPACITY, (3,), np.float64)
    test_episode_count = 16
    tuning_model = SupplyChainModel()
    constant_bounds = (([0] * 3, [FACTORY_CAPACITY] * 3),)
    rule_bounds = [0, 0, 0, 10, -60], [300, 400, 400, 30, 60]

    def __init__(self):
        self.chain = gym_invmgmt.CoreEnv(scenario="serial")
        self.observation_space = self.chain.observation_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.chain.reset(seed=seed)

    def step(self, action):
        observation, profit, terminated, truncated, info = self.chain.step(action)
        reward = np.array([profit, -info["total_backlog"], -info["total_inventory"]])
        return observation, reward, terminated, truncated, info
