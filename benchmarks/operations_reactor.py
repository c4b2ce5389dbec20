"""An operations task whose episodes end early on failure."""

import math

import numpy as np
from gymnasium import spaces
from operations_optimum import LevelSimulator

MIN_TEMPERATURE, TRIP_TEMPERATURE = 90.0, 150.0  # °C
MAX_FEED, MAX_COOLING = 8.0, 100.0  # t/h and %
STEP_HOURS = 0.25


class Reactor(LevelSimulator):
    """Two days of quarter-hours at an exothermic reactor; the action is its feed and its cooling.

    A hotter reactor converts more of its feed, which heats it further. At `TRIP_TEMPERATURE` it
    shuts down: the only penalty is the production lost. A steam jacket holds `MIN_TEMPERATURE`.
    Objectives are in tonnes of product, tonnes of unconverted feed and kWh.
    """

    objectives = ("product", "waste", "energy")
    units = np.array([120.0, 80.0, 5e3])
    horizon = 192
    test_episode_count, tuning_episode_count = 48, 128
    observation_space = spaces.Box(-np.inf, np.inf, (3,), np.float32)
    action_space = spaces.Box(np.float32([0, 0]), np.float32([MAX_FEED, MAX_COOLING]))
    constant_bounds = (([0, 0], [MAX_FEED, MAX_COOLING]),)
    levels = np.linspace(MIN_TEMPERATURE, TRIP_TEMPERATURE, 61)
    initial_level_range = 115, 130
    noise_values = np.array([0.65, 0.8, 0.9, 0.95, 1.0, 1.1, 1.6])
    redraw_probability = 1 / 16

    def get_candidate_actions(self):
        grid = np.meshgrid(np.linspace(0, MAX_FEED, 33), np.linspace(0, MAX_COOLING, 13))
        return np.reshape(grid, (2, 1, -1))

    def transition(self, time, state, action, noise, minimum=min, maximum=max):
        """The regime is the feedstock's grade, which sets the heat of reaction."""
        (temperature, regime), (feed, cooling) = state, action
        converted = feed / (1 + math.e ** ((105 - temperature) / 18))
        heating = (1.1 + 0.2 * regime) * converted * noise[0]
        removal = (0.025 + 0.0009 * cooling) * (temperature - 70)
        temperature = temperature + heating - removal
        has_failed = temperature >= TRIP_TEMPERATURE
        temperature = minimum(maximum(temperature, MIN_TEMPERATURE), TRIP_TEMPERATURE)
        chiller_power = 0.5 * cooling + 0.015 * cooling**2
        reward = (
            STEP_HOURS * converted,
            STEP_HOURS * (converted - feed),
            -STEP_HOURS * chiller_power,
        )
        return (temperature, noise[1]), reward, has_failed

    def get_observation(self, time, state):
        return *state, STEP_HOURS * (self.horizon - time)
