"""An operations task with mixed actions and deadlines."""

import math

import numpy as np
from gymnasium import spaces
from operations_simulator import Simulator

VAN_COUNT = 6
CHARGER_POWER = 22  # kW
CONNECTION_LIMIT = 75  # kW
GENERATOR_POWER = 20  # kW for each of the two generators
GENERATOR_PRICE = 0.42  # EUR/kWh
STEP_HOURS = 0.25
STEP_COUNT = 88


def compute_bump(hour, center, width):
    return math.exp(-(((hour - center) / width) ** 2))


# Hours are counted from noon.
HOURS = [STEP_HOURS * time for time in range(STEP_COUNT + 1)]
MEAN_LOADS = [26 + 26 * compute_bump(h, 5, 4) + 22 * compute_bump(h, 20, 2.5) for h in HOURS]
MEAN_PRICES = [0.2 + 0.16 * compute_bump(h, 6.5, 2.5) - 0.1 * compute_bump(h, 15, 3) for h in HOURS]


class Depot(Simulator):
    """Quarter-hours from noon to 10:00 at a depot, whose six vans must be charged when they leave.

    The action is each charger's power, and the number of running generators. The chargers share a
    connection with a building whose load is known only for the previous step. Objectives are in
    EUR, kWh missing at departure, and overloaded steps.
    """

    objectives = ("cost", "missing_energy", "overloads")
    units = np.array([50.0, 60.0, 1.0])
    horizon = STEP_COUNT
    test_episode_count, tuning_episode_count = 48, 128
    observation_space = spaces.Box(-np.inf, np.inf, (3 + 2 * VAN_COUNT,), np.float32)
    action_space = spaces.Dict(
        generators=spaces.Discrete(3),
        power=spaces.Box(0, CHARGER_POWER, (VAN_COUNT,), np.float32),
    )
    constant_bounds = tuple(
        ([count] + [0] * VAN_COUNT, [count] + [12] * VAN_COUNT) for count in range(3)
    )
    rule_bounds = [0, 0, 0, 0, 0, 0], [0.4, 0.6, 12, 20, 100, 1]

    def flatten_action(self, action):
        return [int(action["generators"]), *np.asarray(action["power"]).tolist()]

    def draw_episode(self, rng):
        """The state is the load's and price's deviations, then each van's energy and stay."""
        arrivals = rng.integers(12, 33, VAN_COUNT)
        departures = rng.integers(64, STEP_COUNT + 1, VAN_COUNT)
        needs = rng.uniform(0.75, 1.25) * rng.uniform(35, 75, VAN_COUNT)
        state = [rng.normal(0, 6), rng.normal(0, 0.03), *needs.tolist()]
        state += [*arrivals.tolist(), *departures.tolist()]
        # The heavy tail of the load's innovations makes every safety margin fail occasionally.
        load_noise = 1.6 * rng.standard_t(5, self.horizon)
        return state, np.column_stack([load_noise, rng.normal(0, 0.007, self.horizon)])

    @staticmethod
    def get_vans(state):
        """Iterate over each van's (energy needed, arrival step, departure step)."""
        needs, stays = state[2 : 2 + VAN_COUNT], state[2 + VAN_COUNT :]
        return zip(needs, stays[:VAN_COUNT], stays[VAN_COUNT:], strict=True)

    def transition(self, time, state, action, noise, minimum=min, maximum=max):
        generator_count, *powers = action
        load_deviation = 0.95 * state[0] + noise[0]
        next_state = [load_deviation, 0.97 * state[1] + noise[1]]
        charged = missing = 0.0
        for (need, arrival, departure), power in zip(self.get_vans(state), powers, strict=True):
            energy = minimum(STEP_HOURS * power, need) * ((arrival <= time) & (time < departure))
            need = need - energy
            next_state.append(need)
            charged = charged + energy
            missing = missing + need * (departure == time + 1)
        next_state += [*state[2 + VAN_COUNT :]]
        generated = GENERATOR_POWER * generator_count
        imported = maximum(
            MEAN_LOADS[time] + load_deviation + charged / STEP_HOURS - generated, 0.0
        )
        price = MEAN_PRICES[time] + state[1]
        cost = STEP_HOURS * (price * imported + GENERATOR_PRICE * generated)
        return next_state, (-cost, -missing, -1.0 * (imported > CONNECTION_LIMIT)), False

    def get_observation(self, time, state):
        """The hour, the load and the price; then each present van's kWh needed and hours left."""
        observation = [HOURS[time], MEAN_LOADS[time] + state[0], MEAN_PRICES[time] + state[1]]
        for need, arrival, departure in self.get_vans(state):
            is_present = arrival <= time < departure
            observation += (need, STEP_HOURS * (departure - time)) if is_present else (0.0, 0.0)
        return observation

    def apply_rule(self, parameters, time, state):
        """Charge when the price is low or a deadline requires it, within a margin of the limit."""
        low_price, max_price, deferred_power, margin, tolerated_deficit, price_slope = parameters
        price = MEAN_PRICES[time] + state[1]
        # The threshold rises through the night, as fewer cheap hours remain.
        is_cheap = price < low_price + price_slope * (time / self.horizon - 0.6)
        is_affordable = price < max_price
        requests, required_power = [], 0.0
        for need, arrival, departure in self.get_vans(state):
            need = need * ((arrival <= time) & (time < departure))
            hours_left = STEP_HOURS * np.maximum(departure - time, 1)
            even_power = np.minimum(need / hours_left, CHARGER_POWER)
            is_urgent = even_power > deferred_power
            request = np.where(is_cheap, 4 * even_power, 1.5 * even_power * is_urgent)
            requests.append(
                is_affordable * np.minimum(request, need / STEP_HOURS).clip(0, CHARGER_POWER)
            )
            required_power = required_power + even_power
        headroom = CONNECTION_LIMIT - margin - MEAN_LOADS[time] - state[0]
        deficit = required_power - headroom - tolerated_deficit
        generator_count = np.ceil(deficit / GENERATOR_POWER).clip(0, 2)
        headroom = np.maximum(headroom + GENERATOR_POWER * generator_count, 1e-9)
        scale = headroom / np.maximum(sum(requests), headroom)
        return [generator_count, *(scale * request for request in requests)]
