"""A house with solar panels and a battery, hour by hour for a week; see docs/tutorial.md.

Night power is cheap but dirty, the sun is free but unreliable, and every cycle wears the battery.
The tariff and the household are plausible, not measured. Nothing here depends on Steelyard.
"""

import math

import gymnasium
import numpy as np
from gymnasium import spaces

CAPACITY = 10.0  # kWh
POWER = 3.0  # kW
EFFICIENCY = 0.95  # each way
SOLAR_PEAK = 4.0  # kW
EXPORT_PRICE = 0.05  # € per kWh

# By hour of the day.
PRICE = np.repeat([0.12, 0.28, 0.45, 0.28], [6, 11, 4, 3])  # € per kWh
CARBON = np.repeat([0.60, 0.40, 0.20, 0.50], [6, 4, 6, 8])  # kg per kWh
DEMAND = np.repeat([0.3, 0.9, 0.5, 1.6, 0.6], [6, 3, 8, 5, 2])  # kW

# The weather is a hidden two-state Markov chain, observable only through the solar power.
SUNSHINE = {"clear": 0.85, "overcast": 0.15}
WEATHER_CHANGE_PROBABILITY = 0.15  # each midnight

MODES = ("rest", "store_solar", "supply_house", "charge_from_grid")


class HomeBattery(gymnasium.Env):
    """Each hour, choose one of the inverter's `MODES`.

    `info` has the meter readings for the hour: `bill` (€), `carbon` (kg) and battery `cycles`. The
    reward has the savings in the first two against the same house without a battery, and minus the
    cycles.
    """

    objectives = ("cost", "carbon", "wear")

    def __init__(self, days=7):
        self.days = days
        self.action_space = spaces.Discrete(len(MODES))
        self.observation_space = spaces.Dict(
            hour=spaces.Discrete(24),
            charge=spaces.Box(0.0, CAPACITY, (1,)),
            solar=spaces.Box(0.0, SOLAR_PEAK, (1,)),
            demand=spaces.Box(0.0, np.inf, (1,)),
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        self.charge = 0.0
        self.is_clear = self.np_random.random() < 0.5
        return self._sample_observation(), {}

    def step(self, action):
        hour, net_load = self.time % 24, self.demand - self.solar
        requested_flow = {
            "rest": 0.0,
            "store_solar": max(-net_load, 0.0),
            "supply_house": min(-net_load, 0.0),
            "charge_from_grid": POWER,
        }[MODES[action]]
        # The energy into the battery, measured at the house's meter.
        free_capacity = (CAPACITY - self.charge) / EFFICIENCY
        flow = max(min(requested_flow, POWER, free_capacity), -POWER, -self.charge * EFFICIENCY)
        stored = flow * EFFICIENCY if flow > 0 else flow / EFFICIENCY
        self.charge = min(max(self.charge + stored, 0.0), CAPACITY)

        bill, carbon = compute_grid_cost(net_load + flow, hour)
        bare_bill, bare_carbon = compute_grid_cost(net_load, hour)
        cycles = abs(stored) / (2 * CAPACITY)
        reward = np.array([bare_bill - bill, bare_carbon - carbon, -cycles])
        info = {"bill": bill, "carbon": carbon, "cycles": cycles}

        self.time += 1
        if self.time % 24 == 0 and self.np_random.random() < WEATHER_CHANGE_PROBABILITY:
            self.is_clear = not self.is_clear
        # The task is continuing, so the time limit truncates the episode and never terminates it.
        return self._sample_observation(), reward, False, self.time >= 24 * self.days, info

    def _sample_observation(self):
        hour = self.time % 24
        daylight = max(math.sin(math.pi * (hour - 6) / 12), 0.0)
        sunshine = SUNSHINE["clear" if self.is_clear else "overcast"] + self.np_random.normal(
            0, 0.15
        )
        self.solar = SOLAR_PEAK * daylight * min(max(sunshine, 0.0), 1.0)
        self.demand = DEMAND[hour] * self.np_random.lognormal(0, 0.25)
        return {
            "hour": hour,
            "charge": np.float32([self.charge]),
            "solar": np.float32([self.solar]),
            "demand": np.float32([self.demand]),
        }


def compute_grid_cost(energy, hour):
    """The money and carbon of taking `energy` kWh from the grid; exports earn only money."""
    if energy > 0:
        return PRICE[hour] * energy, CARBON[hour] * energy
    return EXPORT_PRICE * energy, 0.0


def self_consumption_rule(observation):
    """Store any surplus of solar power, and otherwise supply the house."""
    has_surplus = observation["solar"][0] > observation["demand"][0]
    return MODES.index("store_solar" if has_surplus else "supply_house")
