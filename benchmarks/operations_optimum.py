"""Optimal control of a simulator with one continuous level, by dynamic programming."""

import numpy as np
from operations_simulator import Simulator, draw_regimes


class LevelSimulator(Simulator):
    """The state is (level, regime), and the noise is (one of `noise_values`, the next regime)."""

    levels: np.ndarray
    """An evenly spaced grid. The optimum is exact up to it and to `get_candidate_actions`."""
    initial_level_range: tuple[float, float]
    noise_values: np.ndarray
    """Equally probable."""
    regime_count = 3
    redraw_probability: float

    def get_candidate_actions(self):
        """An array that broadcasts to (action components, levels, candidates)."""
        raise NotImplementedError

    def draw_episode(self, rng):
        regimes = draw_regimes(rng, self.horizon + 1, self.regime_count, self.redraw_probability)
        state = rng.uniform(*self.initial_level_range), float(regimes[0])
        return state, np.column_stack([rng.choice(self.noise_values, self.horizon), regimes[1:]])

    def locate_level(self, level):
        """Return the index of the grid point below `level`, and the weight of the next one."""
        last_index = len(self.levels) - 1
        position = ((level - self.levels[0]) / (self.levels[1] - self.levels[0])).clip(
            0, last_index
        )
        index = np.minimum(position.astype(int), last_index - 1)
        return index, position - index

    def solve(self, weights):
        """Return the optimal candidates by (time, regime, level, weight), and initial values."""
        # Deferred, so that it does not count toward the time of a training process.
        from scipy.sparse import csr_array

        actions = self.get_candidate_actions()
        shape = self.regime_count, len(self.levels), actions.shape[-1], len(self.noise_values)
        regimes = np.arange(self.regime_count)[:, None, None, None]
        state, noise = (self.levels[:, None, None], regimes), (self.noise_values, None)
        values = np.zeros((*shape[:2], len(weights)))
        choices = np.empty((self.horizon, *values.shape), np.int16)
        row_starts = np.arange(0, 2 * np.prod(shape) + 1, 2 * shape[-1])
        for time in reversed(range(self.horizon)):
            (level, _), reward, has_failed = self.transition(
                time, state, actions[..., None], noise, np.minimum, np.maximum
            )
            index, fraction = self.locate_level(np.broadcast_to(level, shape))
            column = index + regimes * len(self.levels)
            probability = np.logical_not(has_failed) / shape[-1]
            probabilities = np.stack([probability * (1 - fraction), probability * fraction], -1)
            transition_matrix = csr_array(
                (probabilities.ravel(), np.stack([column, column + 1], -1).ravel(), row_starts),
                shape=(len(row_starts) - 1, shape[0] * shape[1]),
            )
            next_values = values + self.redraw_probability * (values.mean(0) - values)
            mean_reward = np.stack([np.broadcast_to(r, shape).mean(-1) for r in reward], -1)
            q = transition_matrix @ next_values.reshape(-1, len(weights))
            q = q.reshape(*shape[:3], -1) + mean_reward @ weights.T
            choices[time], values = q.argmax(2), q.max(2)
        return choices, values

    def evaluate_optimum(self, weights, seeds):
        """Return the totals of each weight vector's optimal policy on its row of `seeds`."""
        choices, _ = self.solve(weights)
        actions = self.get_candidate_actions()
        actions = np.broadcast_to(actions, (len(actions), len(self.levels), actions.shape[-1]))
        weight_indices = np.arange(len(weights))[:, None]

        def control(time, state):
            (index, fraction), regime = self.locate_level(state[0]), state[1].astype(int)
            lower, upper = (
                actions[:, i, choices[time, regime, i, weight_indices]] for i in (index, index + 1)
            )
            return lower + fraction * (upper - lower)

        return self.simulate(control, seeds)
