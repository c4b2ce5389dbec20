"""An operations task with twelve continuous actions and a large, rare penalty."""

import math

import numpy as np
from gymnasium import spaces
from operations_simulator import Simulator, draw_regimes

AREAS = (12, 30, 18, 25, 10, 28, 15, 22, 32, 14, 20, 24)  # ha
CAPACITIES = (45, 90, 60, 75, 40, 85, 50, 70, 95, 55, 65, 80)  # mm of water in the root zone
SENSITIVITIES = (1.6, 0.5, 1.2, 0.7, 1.8, 0.6, 1.4, 0.9, 0.4, 1.5, 1.0, 0.8)
PEAK_DAYS = (35, 70, 50, 85, 60, 40, 75, 55, 65, 90, 45, 80)
MAX_DEPTH = 10  # mm a day
MAIN_RATING = 15_000  # m³ a day
REPAIR_COST = 40_000  # EUR
DAY_COUNT = 120
CROP_COEFFICIENTS = [
    [0.35 + 0.8 * math.exp(-(((day - peak_day) / 35) ** 2)) for peak_day in PEAK_DAYS]
    for day in range(DAY_COUNT)
]


class Irrigation(Simulator):
    """A season of daily water depths for twelve fields that share one main.

    The main bursts if the day's flow, times an unobserved pressure surge, exceeds its rating. The
    repair costs about as much as a season's pumping. Objectives are in EUR, tonnes and m³.
    """

    objectives = ("cost", "crop_loss", "drainage")
    units = np.array([6e4, 400.0, 1e5])
    horizon = DAY_COUNT
    test_episode_count, tuning_episode_count = 32, 64
    observation_space = spaces.Box(-np.inf, np.inf, (15,), np.float32)
    action_space = spaces.Box(0, MAX_DEPTH, (12,), np.float32)
    constant_bounds = (([0] * 12, [6] * 12),)
    rule_bounds = [-0.2, 0, -0.1, -0.1, 0.02, 4000], [1.2, 1, 0.5, 1, 1.5, MAIN_RATING]

    def draw_episode(self, rng):
        """The weather is 0 (hot and dry), 1 (fair) or 2 (showers); the price is in EUR/m³."""
        weather = draw_regimes(rng, self.horizon + 1, 3, 0.2)
        prices = 0.07 * rng.lognormal(0, 0.35, self.horizon + 1)
        has_rain = rng.random(self.horizon) < np.array([0, 0.08, 0.45])[weather[:-1]]
        rain = has_rain * rng.exponential(9, self.horizon)
        evaporation = (6.5 - 1.6 * weather[:-1]) * rng.lognormal(0, 0.15, self.horizon)
        surge = rng.lognormal(0, 0.08, self.horizon)
        moisture = rng.uniform(0.5, 0.8, 12) * CAPACITIES
        state = [float(weather[0]), float(prices[0]), *moisture.tolist()]
        return state, np.column_stack([rain, evaporation, surge, weather[1:], prices[1:]])

    def transition(self, time, state, action, noise, minimum=min, maximum=max):
        _, price, *moistures = state
        rain, evaporation, surge, *next_state = noise
        flow = crop_loss = drainage = 0.0
        for moisture, depth, area, capacity, sensitivity, coefficient in zip(
            moistures,
            action,
            AREAS,
            CAPACITIES,
            SENSITIVITIES,
            CROP_COEFFICIENTS[time],
            strict=True,
        ):
            # Below half of the capacity, the crop transpires less than its demand.
            stress = maximum(1.0 - moisture * (2.0 / capacity), 0.0)
            demand = coefficient * evaporation
            unmet_demand = demand * stress
            moisture = moisture + depth + (rain - demand) + unmet_demand
            retained = minimum(moisture, capacity)
            next_state.append(retained)
            flow = flow + area * depth
            crop_loss = crop_loss + area * sensitivity * unmet_demand
            drainage = drainage + area * (moisture - retained)
        flow = 10 * flow  # 1 mm on 1 ha is 10 m³.
        cost = price * flow + REPAIR_COST * (flow * surge > MAIN_RATING)
        return next_state, (-cost, -0.02 * crop_loss, -10 * drainage), False

    def get_observation(self, time, state):
        return [time, *state]

    def apply_rule(self, parameters, time, state):
        """Refill each field toward a target moisture, and limit the total flow."""
        base_target, price_slope, weather_slope, sensitivity_slope, gain, max_flow = parameters
        weather, price, *moistures = state
        target = base_target - price_slope * np.log(price / 0.07) - weather_slope * (weather - 1)
        depths = [
            np.clip(
                gain * ((target + sensitivity_slope * math.log(sensitivity)) * capacity - moisture),
                0,
                MAX_DEPTH,
            )
            for moisture, capacity, sensitivity in zip(
                moistures, CAPACITIES, SENSITIVITIES, strict=True
            )
        ]
        flow = 10 * sum(area * depth for area, depth in zip(AREAS, depths, strict=True))
        scale = max_flow / np.maximum(flow, max_flow)
        return [scale * depth for depth in depths]
