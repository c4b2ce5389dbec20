"""Long, noisy operations problems in raw units, with optima by dynamic programming.

Each has one continuous level, a Markov regime and a clock. `compute_score(policy)` gives the
operations score: 1 - (the policy's regret) / (the regret of the best constant action for each
weight), on undiscounted totals. 0 is no better than a constant action, and 1 is optimal.
"""

import functools

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from scipy.stats import norm, qmc

LEVELS = np.linspace(0, 1, 41)


def make_test_weights(units, weight_count):
    """Quasi-random rows that are uniform on the simplex after multiplication by `units`."""
    cuts = np.sort(qmc.Sobol(len(units) - 1, seed=3).random(weight_count), axis=1)
    return np.diff(cuts, axis=1, prepend=0, append=1) / units


def make_test_seeds(weight_index, episode_count):
    return range(1000 * weight_index, 1000 * weight_index + episode_count)


class OperationsEnv(gym.Env):
    horizon: int
    period: int
    actions: np.ndarray
    noise: np.ndarray
    regime_transitions: np.ndarray
    units: np.ndarray
    """The spread of each objective's totals; test weights are divided by it."""

    observation_space = spaces.Box(-np.inf, np.inf, (5,), np.float32)

    def transition(self, time, level, regime, action, noise):
        """The next level and the reward components, broadcast over all arguments."""
        raise NotImplementedError

    def get_observation(self):
        phase = 2 * np.pi * self.time / self.period
        clock = [np.sin(phase), np.cos(phase), self.time / self.horizon]
        return np.float32([100 * self.level, self.regime, *clock])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.level = 0, self.np_random.uniform(0.2, 0.6)
        self.regime = self.np_random.integers(len(self.regime_transitions))
        return self.get_observation(), {}

    def step(self, action):
        noise = self.noise[self.np_random.integers(len(self.noise))]
        level, reward = self.transition(
            self.time, self.level, self.regime, np.ravel(action)[0], noise
        )
        cumulative = self.regime_transitions[self.regime].cumsum()
        self.regime = min(
            int(np.searchsorted(cumulative, self.np_random.random())), len(cumulative) - 1
        )
        self.time, self.level = self.time + 1, float(level)
        return self.get_observation(), np.array(reward, float), self.time == self.horizon, False, {}

    def compute_q(self, time, level, regime, action, weights, expected_value):
        next_level, reward = self.transition(time, level, regime, action, self.noise)
        utility = sum(w * r for w, r in zip(weights, reward, strict=True))
        return (utility + np.interp(next_level, LEVELS, expected_value[regime])).mean(-1)

    def solve(self, weights):
        """For each time, the optimal value of the next step, by present regime and next level."""
        regimes = range(len(self.regime_transitions))
        value, expected_values = np.zeros((len(regimes), len(LEVELS))), []
        for time in reversed(range(self.horizon)):
            expected = self.regime_transitions @ value
            expected_values.append(expected)
            arguments = (self.actions[:, None], weights, expected)
            value = np.array(
                [self.compute_q(time, LEVELS[:, None, None], k, *arguments).max(1) for k in regimes]
            )
        return expected_values[::-1]

    def measure_regret(self, act, weights, expected_values, seeds):
        """The sum of optimal advantages along an episode: unbiased, and less noisy than returns."""
        regret = 0.0
        for seed in seeds:
            observation, _ = self.reset(seed=seed)
            for time in range(self.horizon):
                action = act(observation, time)
                candidates = np.append(self.actions, np.ravel(action)[0])[:, None]
                q = self.compute_q(
                    time, self.level, self.regime, candidates, weights, expected_values[time]
                )
                regret += q.max() - q[-1]
                observation, *_ = self.step(action)
        return regret / len(seeds)

    @classmethod
    @functools.cache
    def solve_test_weights(cls, weight_count):
        """For each test weight vector: it, its solution, and its best constant's regret."""
        env, cases = cls(), []
        for index, weights in enumerate(make_test_weights(env.units, weight_count)):
            solution, seeds = env.solve(weights), make_test_seeds(index, 2)
            constant_regret = min(
                env.measure_regret(lambda *_, action=action: action, weights, solution, seeds)
                for action in env.actions[:: max(1, len(env.actions) // 8)]
            )
            cases.append((weights, solution, constant_regret))
        return cases

    def measure_test_regrets(self, policy, cases, episode_count=4):
        """For each of `cases`, a row of the policy's episode regrets, and the constant's regret."""
        regrets = []
        for index, (weights, solution, _) in enumerate(cases):

            def act(observation, time, weights=weights):
                if time == 0:
                    policy.reset()
                return policy.act(observation, weights / weights.sum())

            seeds = make_test_seeds(index, episode_count)
            regrets.append([self.measure_regret(act, weights, solution, [seed]) for seed in seeds])
        return np.array(regrets), np.array([[constant_regret] for *_, constant_regret in cases])

    def compute_score(self, policy, weight_count=16, episode_count=4):
        cases = self.solve_test_weights(weight_count)
        regrets, constant_regrets = self.measure_test_regrets(policy, cases, episode_count)
        return 1 - regrets.mean() / constant_regrets.mean()


class ColdStore(OperationsEnv):
    """Four days of half-hours. The bill includes a production line that no action affects."""

    objectives = ("bill", "spoilage", "peak_load")
    horizon, period = 192, 48
    actions = np.linspace(0, 60, 21)
    noise = np.exp(0.25 * norm.ppf((np.arange(7) + 0.5) / 7))
    regime_transitions = np.array([[0.95, 0.05], [0.12, 0.88]])
    units = np.array([150.0, 100.0, 300.0])
    action_space = spaces.Box(0, 60, (1,), np.float32)

    def transition(self, time, level, regime, action, noise):
        phase = 2 * np.pi * time / 48
        price = (0.2 + 0.1 * np.sin(phase)) * (1 + regime)
        production = (260 + 90 * np.sin(phase + 1)) * noise
        next_level = np.clip(level + 0.002 * action - 0.025 * (1 + level) + 0 * noise, 0, 1)
        spoilage = 40 * np.maximum(0.3 - next_level, 0)
        peak_load = np.maximum(np.sin(phase + 1), 0) * action / 6
        return next_level, (-0.5 * price * (production + action), -spoilage, -peak_load)


class Warehouse(OperationsEnv):
    """Five months of daily orders. Most of the profit comes from other products, and is noisy."""

    objectives = ("profit", "lost_sales", "deliveries")
    horizon, period = 150, 7
    actions = np.arange(6)
    noise = np.exp(0.5 * norm.ppf((np.arange(9) + 0.5) / 9))
    regime_transitions = np.array([[0.94, 0.06, 0], [0.05, 0.9, 0.05], [0, 0.15, 0.85]])
    units = np.array([4e3, 600.0, 60.0])
    action_space = spaces.Discrete(6)

    def transition(self, time, level, regime, action, noise):
        demand = (6 + 6 * regime) * (1 + 0.5 * np.sin(2 * np.pi * time / 7)) * noise
        stock = np.minimum(100 * level + 16 * action, 100)
        sales = np.minimum(stock, demand)
        profit = 9 * sales - 4 * 16 * action - 0.4 * stock + 400 * (1 + 0.3 * regime) * noise**0.4
        return (stock - sales) / 100, (profit, sales - demand, -1.0 * (action > 0))


class Fishery(OperationsEnv):
    """Thirty years of quarterly quotas. Overfishing pays at once, and costs for decades."""

    objectives = ("catch", "effort", "ecosystem")
    horizon, period = 120, 4
    actions = np.linspace(0, 0.6, 31)
    noise = np.exp(0.4 * norm.ppf((np.arange(7) + 0.5) / 7))
    regime_transitions = np.array([[0.93, 0.07], [0.07, 0.93]])
    units = np.array([1.5e3, 12.0, 40.0])
    action_space = spaces.Box(0, 0.6, (1,), np.float32)

    def transition(self, time, level, regime, action, noise):
        catch = action * level * (0.7 + 0.3 * np.cos(np.pi * time / 2))
        remaining = level - catch
        growth = (
            (0.08 + 0.16 * regime)
            * noise
            * remaining
            * (1 - remaining)
            * np.tanh(8 * remaining - 1)
        )
        next_level = np.clip(remaining + growth, 0, 1)
        return next_level, (1000 * catch, -action, -2 * np.maximum(0.7 - next_level, 0))


class ServerPool(OperationsEnv):
    """A day of five-minute scaling decisions: a large idle draw, bursts, and rare outages."""

    objectives = ("energy", "delay", "outages")
    horizon, period = 288, 288
    actions = np.arange(5)
    noise = (np.arange(100) + 0.5) / 100
    regime_transitions = np.array([[0.96, 0.04], [0.15, 0.85]])
    units = np.array([400.0, 600.0, 0.7])
    action_space = spaces.Discrete(5)

    def transition(self, time, level, regime, action, noise):
        load = (0.06 - 0.035 * np.cos(2 * np.pi * time / 288)) * (1 + 1.2 * regime) * 2 * noise
        next_level = np.clip(level + load - 0.04 * action, 0, 1)
        outage = noise > 1 - 0.06 * next_level**2
        energy = 60 + 15 * np.sin(2 * np.pi * time / 288) + 0.8 * action**2
        return next_level, (-energy, -12 * next_level, -1.0 * outage)
