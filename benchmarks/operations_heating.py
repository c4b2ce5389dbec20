"""An operations task with a year of hourly steps and no clock in the observation."""

import numpy as np
from gymnasium import spaces
from operations_optimum import LevelSimulator

HOUR_COUNT = 8760
TANK_CAPACITY = 1200.0  # kWh
PUMP_OUTPUT = 300.0  # kW of heat
GAS_PRICE, GAS_CARBON = 0.075, 0.23  # EUR and kg for each kWh of heat


def compute_profiles():
    """For each hour: the temperature, the hot water load, the price and the carbon intensity."""
    hours = np.arange(HOUR_COUNT + 1)
    winter = np.cos(2 * np.pi * (hours - 400) / HOUR_COUNT)

    def compute_bump(center, width):
        return np.exp(-((((hours - center + 12) % 24 - 12) / width) ** 2))

    temperature = 10 - 8 * winter + 3 * np.cos(2 * np.pi * (hours - 15) / 24)
    hot_water = 25 + 70 * compute_bump(7, 1.5) + 50 * compute_bump(20, 2)
    is_weekday = hours // 24 % 7 < 5
    peaks = (0.5 + 0.5 * is_weekday) * (0.08 * compute_bump(8, 2) + 0.16 * compute_bump(18, 2.5))
    price = 0.2 + peaks - 0.08 * compute_bump(3, 3)
    carbon = 0.36 - (0.17 - 0.08 * winter) * compute_bump(13, 3.5) + 0.06 * compute_bump(2, 4)
    return np.column_stack([temperature, hot_water, price, carbon]).tolist()


PROFILES = compute_profiles()


class HeatNetwork(LevelSimulator):
    """A heat pump fills a tank toward the action, a setpoint in kWh. Gas covers any shortfall.

    A constant action is therefore a thermostat. The observation is the stored heat, the outdoor
    temperature, the price and the grid's carbon intensity. The optimum also uses the hour, which a
    policy can obtain by counting steps. Objectives are in EUR, kg and equivalent full-load hours.
    """

    objectives = ("cost", "carbon", "wear")
    units = np.array([2e4, 5e4, 2e3])
    horizon, has_clock = HOUR_COUNT, False
    test_episode_count, tuning_episode_count = 2, 4
    observation_space = spaces.Box(-np.inf, np.inf, (4,), np.float32)
    action_space = spaces.Box(0, TANK_CAPACITY, (1,), np.float32)
    constant_bounds = (([0], [TANK_CAPACITY]),)
    levels = np.linspace(0, TANK_CAPACITY, 49)
    initial_level_range = 200, 800
    noise_values = np.array([0.75, 1.0, 1.25])
    redraw_probability = 1 / 40

    def get_candidate_actions(self):
        setpoints = self.levels[:, None] + np.linspace(0, PUMP_OUTPUT, 13)
        return np.minimum(setpoints, TANK_CAPACITY)[None]

    @staticmethod
    def get_conditions(time, regime):
        """The regimes are 0 (mild and windy), 1 (average) and 2 (cold and calm)."""
        temperature, hot_water, price, carbon = PROFILES[time]
        scarcity = 0.6 + 0.4 * regime
        return temperature + 3 - 3 * regime, hot_water, price * scarcity, carbon * scarcity

    def transition(self, time, state, action, noise, minimum=min, maximum=max):
        stored, regime = state
        temperature, hot_water, price, carbon = self.get_conditions(time, regime)
        output = minimum(maximum(action[0] - stored, 0.0), PUMP_OUTPUT)
        electricity = output / (2.6 + 0.07 * temperature)
        demand = (hot_water + 11 * maximum(15 - temperature, 0.0)) * noise[0]
        balance = 0.995 * stored + output - demand
        gas = maximum(-balance, 0.0)
        reward = (
            -price * electricity - GAS_PRICE * gas,
            -carbon * electricity - GAS_CARBON * gas,
            -((output / PUMP_OUTPUT) ** 2),
        )
        return (balance + gas, noise[1]), reward, False

    def get_observation(self, time, state):
        temperature, _, price, carbon = self.get_conditions(time, state[1])
        return state[0], temperature, price, carbon
