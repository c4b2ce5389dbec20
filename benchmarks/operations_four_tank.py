"""An operations task on the four-tank process of PC-Gym, by Max Bloor (MIT license).

https://github.com/MaximilianB2/pc-gym
"""

import functools
import warnings

import numpy as np
from gymnasium import spaces
from operations_simulator import Simulator
from operations_third_party import ThirdPartyTask

with warnings.catch_warnings(action="ignore"):  # do-mpc reports its missing optional features.
    import pcgym

OBJECTIVES = ("tracking_error", "pump_energy")
STEP_COUNT, STEP_SECONDS = 60, 16.0
MIN_VOLTAGE, MAX_VOLTAGE = 1.0, 10.0  # The package's equations are undefined for an empty tank.
STEADY_LEVELS = 0.00736, 0.00377  # m/V², in tank 3 from pump 2 and in tank 4 from pump 1


def draw_levels_and_setpoints(rng):
    """Return the four initial levels, and the setpoints of tanks 3 and 4 at each time, in m."""
    levels = rng.uniform(0.05, 0.4, 4)
    setpoints = rng.uniform([0.1, 0.05], [0.6, 0.33], (3, 2))
    return levels, setpoints[np.minimum(np.arange(STEP_COUNT + 1) // 20, 2)]


class FourTankModel(Simulator):
    """The package's equations, with Euler steps. The state is the levels and the last setpoints."""

    objectives = OBJECTIVES
    horizon = STEP_COUNT
    equations = pcgym.model_classes.four_tank(int_method="casadi")

    def draw_episode(self, rng):
        levels, setpoints = draw_levels_and_setpoints(rng)
        # The package reports the setpoints at the start of a step, and scores those at its end.
        return [*levels, *setpoints[0]], np.hstack([setpoints[:-1], setpoints[1:]])

    def transition(self, time, state, action, noise, minimum=min, maximum=max):
        levels, substep_count = state[:4], 4
        for _ in range(substep_count):
            levels = [
                maximum(level + STEP_SECONDS / substep_count * slope, 0)
                for level, slope in zip(levels, self.equations(levels, action), strict=True)
            ]
        error = (levels[2] - noise[2]) ** 2 + (levels[3] - noise[3]) ** 2
        return (*levels, *noise[:2]), (-error, -(action[0] ** 2) - action[1] ** 2), False

    def apply_rule(self, parameters, time, state):
        """Feedforward and proportional control, toward a tuned offset below each setpoint."""
        *offsets, gain = parameters
        voltages = []
        for level, setpoint, offset, steady_level in zip(
            state[2:4], state[4:6], offsets, STEADY_LEVELS, strict=True
        ):
            target = np.maximum(setpoint - offset, 0)
            voltage = np.sqrt(target / steady_level) + gain * (target - level)
            voltages.append(voltage.clip(MIN_VOLTAGE, MAX_VOLTAGE))
        return voltages[::-1]


class FourTank(ThirdPartyTask):
    """Two pumps hold tanks 3 and 4 at random setpoints, which change twice in an episode.

    The tracking error is the package's reward, in m²; the energy is the sum of squared voltages.
    """

    objectives = OBJECTIVES
    units = np.array([2.0, 4000.0])
    observation_space = spaces.Box(-np.inf, np.inf, (6,), np.float64)
    action_space = spaces.Box(MIN_VOLTAGE, MAX_VOLTAGE, (2,), np.float64)
    test_episode_count = 8
    tuning_model = FourTankModel()
    constant_bounds = (([MIN_VOLTAGE] * 2, [MAX_VOLTAGE] * 2),)
    rule_bounds = [-0.05, -0.05, 0], [0.6, 0.35, 100]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        levels, setpoints = draw_levels_and_setpoints(self.np_random)
        self.plant = pcgym.make_env(
            {
                "model": "four_tank",
                "N": len(setpoints),
                "tsim": STEP_SECONDS * len(setpoints),
                "SP": {"h3": setpoints[:, 0], "h4": setpoints[:, 1]},
                "x0": np.append(levels, setpoints[0]),
                "a_space": {"low": np.float32([0, 0]), "high": np.float32([MAX_VOLTAGE] * 2)},
                "o_space": {"low": np.zeros(6, np.float32), "high": np.ones(6, np.float32)},
                "normalise_a": False,
                "normalise_o": False,
            }
        )
        # The package applies NumPy functions to CasADi symbols, which CasADi deprecates.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            observation, _ = self.plant.reset()
        # The package would otherwise construct the same integrator at every step.
        engine = self.plant.int_eng
        engine.discretise_model = functools.cache(engine.discretise_model)
        return observation, {}

    def step(self, action):
        observation, reward, is_last, _, _ = self.plant.step(action)
        return observation, np.array([reward, -np.square(action).sum()]), False, is_last, {}
