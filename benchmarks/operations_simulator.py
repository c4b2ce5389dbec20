"""The base class of the operations tasks that are scored against a reference controller."""

import gymnasium
import numpy as np


class Simulator(gymnasium.Env):
    """States, actions and noise are flat sequences whose items are all floats or all arrays.

    `transition` serves both: `step` passes floats, which are fastest for one environment, and
    `simulate` passes arrays, to evaluate thousands of controllers and episodes at once.
    """

    objectives: tuple[str, ...]
    units: np.ndarray
    """The spread of each objective's totals; test weights are divided by it."""
    horizon: int
    has_clock = True
    """If False, the observation does not predict `horizon`, so the episode is truncated there."""
    test_episode_count: int
    """For each test weight vector."""
    tuning_episode_count: int
    constant_bounds: list
    """Lower and upper bounds of the flat action: one pair for each value of its discrete part."""
    rule_bounds = None
    """Lower and upper bounds of the parameters of `apply_rule`; None if the optimum is known."""

    def draw_episode(self, rng):
        """Return the initial state, and an array with one row of noise for each step."""
        raise NotImplementedError

    def transition(self, time, state, action, noise, minimum=min, maximum=max):
        """Return the next state, the reward components, and whether a failure ends the episode."""
        raise NotImplementedError

    def get_observation(self, time, state):
        raise NotImplementedError

    def apply_rule(self, parameters, time, state):
        """Return the flat action of the reference rule. It uses only observable quantities."""
        raise NotImplementedError

    def flatten_action(self, action):
        return np.asarray(action).tolist()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        self.state, self.noise = self.draw_episode(self.np_random)
        return np.array(self.get_observation(0, self.state), np.float32), {}

    def step(self, action):
        self.state, reward, has_failed = self.transition(
            self.time, self.state, self.flatten_action(action), self.noise[self.time].tolist()
        )
        self.time += 1
        is_last = self.time == self.horizon
        return (
            np.array(self.get_observation(self.time, self.state), np.float32),
            np.array(reward, float),
            has_failed or (is_last and self.has_clock),
            is_last and not self.has_clock,
            {},
        )

    def simulate(self, control, seeds):
        """Return the totals of `control(time, state)` on the episodes of `reset(seed=seed)`.

        `seeds` broadcasts against the action's items, and objectives are the last axis.
        """
        seeds = np.asarray(seeds)
        episodes = [self.draw_episode(np.random.default_rng(seed)) for seed in seeds.flat]
        state, noise = (np.stack(arrays, axis=-1) for arrays in zip(*episodes, strict=True))
        state = state.reshape(-1, *seeds.shape)
        totals, is_running = [0.0] * len(self.objectives), True
        for time, row in enumerate(noise.reshape(self.horizon, -1, *seeds.shape)):
            state, reward, has_failed = self.transition(
                time, state, control(time, state), row, np.minimum, np.maximum
            )
            totals = [total + is_running * r for total, r in zip(totals, reward, strict=True)]
            is_running = is_running & np.logical_not(has_failed)
        return np.stack(np.broadcast_arrays(*totals), axis=-1)

    def evaluate_constants(self, actions, seeds):
        """`actions` has the shape (controllers, size), and `seeds` (controllers or 1, episodes)."""
        return self.simulate(lambda *_: actions.T[..., None], seeds)

    def evaluate_rules(self, parameters, seeds):
        """Like `evaluate_constants`, for rows of the rule's parameters."""
        return self.simulate(lambda *now: self.apply_rule(parameters.T[..., None], *now), seeds)


def draw_regimes(rng, length, regime_count, redraw_probability):
    """A Markov chain that at each step, with `redraw_probability`, draws a uniform regime."""
    redraw_counts = np.cumsum(rng.random(length) < redraw_probability)
    return rng.integers(regime_count, size=length + 1)[redraw_counts]
