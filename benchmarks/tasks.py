"""Small Gymnasium tasks whose optimum is computed exactly.

For weights of shape (n, objectives), each task gives n discounted utilities:
`compute_optimal_utility(weights, gamma)`, `compute_random_utility(weights, gamma)` and
`compute_delivered_utility(policy, weights, gamma)`, which needs only `reset` and `act` of `policy`.
They are values with no time limit; the limit serves to restart training episodes.
"""

import math
from abc import ABC, abstractmethod
from bisect import bisect
from collections.abc import Hashable, Iterable, Sequence
from itertools import accumulate, product
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from scipy.linalg import solve_discrete_are, solve_discrete_lyapunov


class Outcome(NamedTuple):
    """One possible result of an action; `state` is None if the episode terminates."""

    probability: float
    reward: Sequence[float]
    state: Any


class TabularTask(gymnasium.Env, ABC):
    """A finite task, tabulated from its rules. State 0 is the end of an episode."""

    objectives: tuple[str, ...]
    action_count: int
    time_limit: int
    has_action_mask = False

    @abstractmethod
    def list_initial_states(self) -> Iterable[Hashable]:
        """The initial states, all equally likely."""

    @abstractmethod
    def list_outcomes(self, state: Any, action: int) -> list[Outcome]:
        """Empty where the action is not allowed."""

    @abstractmethod
    def observe(self, state: Any) -> Sequence[float]: ...

    def __init__(self) -> None:
        states = [None, *self.list_initial_states()]
        self._initial_states = np.arange(1, len(states))
        index = {state: state_index for state_index, state in enumerate(states)}
        self._outcomes = {}
        for state in states:  # The list grows as states are found.
            for action in range(self.action_count if state is not None else 0):
                if outcomes := self.list_outcomes(state, action):
                    probabilities, rewards, next_states = zip(*outcomes, strict=True)
                    for next_state in next_states:
                        if index.setdefault(next_state, len(states)) == len(states):
                            states.append(next_state)
                    self._outcomes[index[state], action] = (
                        list(accumulate(probabilities)),
                        np.array(rewards, np.float32),
                        [index[next_state] for next_state in next_states],
                    )

        shape = (len(states), self.action_count)
        self._transitions = np.zeros((*shape, len(states)))
        self._mean_rewards = np.zeros((*shape, len(self.objectives)))
        self._transitions[0, :, 0] = 1
        for state_action, (cumulative, rewards, next_states) in self._outcomes.items():
            probabilities = np.diff(cumulative, prepend=0)
            np.add.at(self._transitions[state_action], next_states, probabilities)
            self._mean_rewards[state_action] = probabilities @ rewards
        self._action_masks = self._transitions.any(axis=2)

        observations = np.array([self.observe(state) for state in states[1:]], np.float32)
        self._observations = np.vstack([observations[:1], observations])
        self.observation_space = Box(observations.min(), observations.max(), observations.shape[1:])
        self.action_space = Discrete(self.action_count)
        self.reward_space = Box(-np.inf, np.inf, (len(self.objectives),))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._state, self._elapsed = int(self.np_random.choice(self._initial_states)), 0
        return self._observations[self._state].copy(), self._get_info(self._state)

    def step(self, action: int) -> tuple[np.ndarray, Any, bool, bool, dict]:
        if not self._action_masks[self._state, action]:
            raise ValueError(f"Action {action} is masked here.")
        cumulative, rewards, next_states = self._outcomes[self._state, int(action)]
        outcome_index = bisect(cumulative, self.np_random.random() * cumulative[-1])
        state = self._state = next_states[outcome_index]
        self._elapsed += 1
        observation, reward = self._observations[state].copy(), rewards[outcome_index].copy()
        return (
            observation,
            reward,
            state == 0,
            self._elapsed >= self.time_limit,
            self._get_info(state),
        )

    def compute_optimal_utility(self, weights: np.ndarray, gamma: float) -> np.ndarray:
        return (
            self._compute_action_values(weights, gamma)
            .max(axis=1)[self._initial_states]
            .mean(axis=0)
        )

    def compute_random_utility(self, weights: np.ndarray, gamma: float) -> np.ndarray:
        uniform = self._action_masks / self._action_masks.sum(axis=1, keepdims=True)
        return weights @ self._compute_returns(uniform, gamma)

    def compute_unconditioned_utility(self, weights: np.ndarray, gamma: float) -> np.ndarray:
        """The utility of the best policy that ignores the weights: the optimum for their mean."""
        values = self._compute_action_values(weights.mean(axis=0, keepdims=True), gamma)[..., 0]
        return weights @ self._compute_returns(
            np.eye(self.action_count)[values.argmax(axis=1)], gamma
        )

    def compute_delivered_utility(
        self, policy: Any, weights: np.ndarray, gamma: float
    ) -> np.ndarray:
        """Exact, for a policy without memory: it is called once in each reachable state."""
        utilities = []
        for row in weights:
            action_probabilities = np.zeros(self._action_masks.shape)
            stack = list(self._initial_states)
            while stack:
                state = stack.pop()
                if state and not action_probabilities[state].any():
                    action = int(
                        policy.act(self._observations[state], row, **self._get_info(state))
                    )
                    action_probabilities[state, action] = 1
                    stack += self._outcomes[state, action][2]
            utilities.append(row @ self._compute_returns(action_probabilities, gamma))
        return np.array(utilities)

    def _get_info(self, state: int) -> dict[str, np.ndarray]:
        return (
            {"action_mask": self._action_masks[state].astype(np.int8)}
            if self.has_action_mask
            else {}
        )

    def _compute_action_values(self, weights: np.ndarray, gamma: float) -> np.ndarray:
        """Value iteration for all the weights at once: (states, actions, weights)."""
        rewards = np.where(self._action_masks[..., None], self._mean_rewards @ weights.T, -np.inf)
        values = np.zeros((len(rewards), len(weights)))
        while True:
            action_values = rewards + gamma * np.tensordot(self._transitions, values, 1)
            values, previous = action_values.max(axis=1), values
            if np.allclose(values, previous, rtol=1e-10, atol=1e-12):
                return action_values

    def _compute_returns(self, action_probabilities: np.ndarray, gamma: float) -> np.ndarray:
        """The expected return of the policy `action_probabilities[state, action]`."""
        transitions = np.einsum("sa,sat->st", action_probabilities, self._transitions)
        rewards = np.einsum("sa,sam->sm", action_probabilities, self._mean_rewards)
        values = np.linalg.solve(np.eye(len(action_probabilities)) - gamma * transitions, rewards)
        return values[self._initial_states].mean(axis=0)


class Inventory(TabularTask):
    """Restock a shop whose demand is random, and switches between low and high regimes.

    An order arrives after the day's customers have left. Every lorry costs the same.
    """

    objectives = ("service", "storage", "lorries")
    action_count = 4
    time_limit = 60
    SHELF = 16
    ORDERS = (0, 2, 4, 8)
    DEMAND_PROBABILITIES = ((0.3, 0.4, 0.2, 0.1), (0.0, 0.1, 0.15, 0.25, 0.25, 0.15, 0.1))

    def list_initial_states(self) -> Iterable[Hashable]:
        return product(range(0, 9, 2), (0, 1))

    def list_outcomes(self, state: tuple[int, int], action: int) -> list[Outcome]:
        stock, busy = state
        outcomes = []
        for demand, probability in enumerate(self.DEMAND_PROBABILITIES[busy]):
            left = max(stock - demand, 0)
            reward = (min(stock - demand, 0), -0.15 * left, -1.5 * (action > 0))
            restocked = min(left + self.ORDERS[action], self.SHELF)
            outcomes.append(Outcome(0.9 * probability, reward, (restocked, busy)))
            outcomes.append(Outcome(0.1 * probability, reward, (restocked, 1 - busy)))
        return outcomes

    def observe(self, state: tuple[int, int]) -> Sequence[float]:
        return state


class Harvest(TabularTask):
    """Cross a field of eight rows, shifting by at most a lane a row. Each plot has six crops."""

    objectives = ("barley", "beans", "flax", "maize", "oats", "rye")
    action_count = 3
    time_limit = ROWS = 8
    LANES = 7
    CROPS = np.random.RandomState(0).dirichlet([0.2] * 6, (ROWS, LANES))

    def list_initial_states(self) -> Iterable[Hashable]:
        return [(0, 2), (0, 3), (0, 4)]

    def list_outcomes(self, state: tuple[int, int], action: int) -> list[Outcome]:
        row, lane = state[0], (state[1] + action - 1) % self.LANES
        return [
            Outcome(1.0, self.CROPS[row, lane], (row + 1, lane) if row + 1 < self.ROWS else None)
        ]

    def observe(self, state: tuple[int, int]) -> Sequence[float]:
        return [*np.eye(self.ROWS)[state[0]], *np.eye(self.LANES)[state[1]]]


class Knapsack(TabularTask):
    """Pack a bag of random size. Items that are packed already, or do not fit, are masked."""

    objectives = ("food", "medicine", "tools")
    action_count = time_limit = 8
    has_action_mask = True
    SIZES = (2, 2, 3, 3, 4, 6, 7, 7)
    VALUES = (
        (4, 0, 0),
        (0, 2, 2),
        (0, 5, 0),
        (0, 0, 5),
        (6, 1, 0),
        (2, 7, 1),
        (7, 0, 3),
        (1, 2, 7),
    )

    def list_initial_states(self) -> Iterable[Hashable]:
        return [(capacity, frozenset()) for capacity in (7, 9, 11)]

    def list_outcomes(self, state: tuple[int, frozenset], action: int) -> list[Outcome]:
        if action not in self._find_fitting_items(*state):
            return []
        next_state = (state[0] - self.SIZES[action], state[1] | {action})
        return [
            Outcome(
                1.0,
                self.VALUES[action],
                next_state if self._find_fitting_items(*next_state) else None,
            )
        ]

    def observe(self, state: tuple[int, frozenset]) -> Sequence[float]:
        return [state[0], *(item in state[1] for item in range(self.action_count))]

    def _find_fitting_items(self, capacity: int, packed: frozenset) -> set[int]:
        return {item for item, size in enumerate(self.SIZES) if size <= capacity} - packed


class Ice(TabularTask):
    """Walk to a prize (a digit) on ice that sends one move in five sideways, past holes (o)."""

    objectives = ("prize", "safety", "time")
    action_count = 4
    time_limit = 60
    MAP = (
        ".......",
        "..o.o..",
        "S.....9",
        "..o.oo.",
        "1..4...",
    )
    MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))

    def list_initial_states(self) -> Iterable[Hashable]:
        return [(2, 0)]

    def list_outcomes(self, state: tuple[int, int], action: int) -> list[Outcome]:
        outcomes = []
        for probability, turn in [(0.8, 0), (0.1, 1), (0.1, -1)]:
            down, right = self.MOVES[(action + turn) % 4]
            row = min(max(state[0] + down, 0), len(self.MAP) - 1)
            column = min(max(state[1] + right, 0), len(self.MAP[0]) - 1)
            cell = self.MAP[row][column]
            reward = (int(cell) if cell.isdigit() else 0, -5 * (cell == "o"), -0.5)
            outcomes.append(Outcome(probability, reward, (row, column) if cell in ".S" else None))
        return outcomes

    def observe(self, state: tuple[int, int]) -> Sequence[float]:
        return state


class Carts(gymnasium.Env):
    """A linear-quadratic regulator: two motorized carts, joined by a spring, with process noise.

    The optimum is that of unbounded motors, which no bounded policy can beat. Each cart's objective
    includes a little effort, which keeps the optimal forces within the bounds nearly always.
    """

    objectives = ("first_cart", "second_cart", "energy")
    time_limit = 50
    FORCE_LIMIT = 3.0
    # The state is (position, velocity) of the first cart, then of the second.
    DYNAMICS = np.array(
        [[0.97, 0.3, 0.02, 0], [-0.15, 0.9, 0.1, 0], [0.02, 0, 0.97, 0.3], [0.1, 0, -0.15, 0.9]]
    )
    MOTORS = np.array([[0.05, 0], [0.3, 0], [0, 0.05], [0, 0.3]])
    INITIAL_STATE_RANGE = np.array([1.0, 0.5, 1.0, 0.5])
    NOISE = np.array([0.02, 0.1, 0.02, 0.1])
    STATE_COSTS = np.array([[1.0, 0.1, 0, 0], [0, 0, 1.0, 0.1], [0, 0, 0, 0]])
    FORCE_COSTS = np.array([[0.15, 0.15], [0.15, 0.15], [1.0, 1.0]])

    observation_space = Box(-np.inf, np.inf, (4,))
    reward_space = Box(-np.inf, 0.0, (3,))

    def __init__(self) -> None:
        self.action_space = Box(-self.FORCE_LIMIT, self.FORCE_LIMIT, (2,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._state, self._elapsed = self.np_random.uniform(-1, 1, 4) * self.INITIAL_STATE_RANGE, 0
        return self._state.astype(np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, Any, bool, bool, dict]:
        force = np.clip(action, -self.FORCE_LIMIT, self.FORCE_LIMIT)
        cost = self.STATE_COSTS @ self._state**2 + self.FORCE_COSTS @ force**2
        noise = self.NOISE * self.np_random.standard_normal(4)
        self._state = self.DYNAMICS @ self._state + self.MOTORS @ force + noise
        self._elapsed += 1
        return self._state.astype(np.float32), -cost, False, self._elapsed >= self.time_limit, {}

    def solve_riccati(self, row: np.ndarray, gamma: float) -> tuple[np.ndarray, ...]:
        """Riccati's solution: the gain, the cost-to-go matrix, and the curvature in force."""
        dynamics, motors = math.sqrt(gamma) * self.DYNAMICS, math.sqrt(gamma) * self.MOTORS
        force_cost = np.diag(row @ self.FORCE_COSTS)
        cost_to_go = solve_discrete_are(
            dynamics, motors, np.diag(row @ self.STATE_COSTS), force_cost
        )
        curvature = force_cost + motors.T @ cost_to_go @ motors
        return -np.linalg.solve(curvature, motors.T @ cost_to_go @ dynamics), cost_to_go, curvature

    def compute_optimal_utility(self, weights: np.ndarray, gamma: float) -> np.ndarray:
        covariance = self._compute_discounted_covariance(np.diag(self.NOISE**2), gamma)
        return -np.array(
            [np.sum(self.solve_riccati(row, gamma)[1] * covariance) for row in weights]
        )

    def compute_random_utility(self, weights: np.ndarray, gamma: float) -> np.ndarray:
        variance = self.FORCE_LIMIT**2 / 3
        noise_covariance = np.diag(self.NOISE**2) + variance * self.MOTORS @ self.MOTORS.T
        visited = solve_discrete_lyapunov(
            math.sqrt(gamma) * self.DYNAMICS,
            self._compute_discounted_covariance(noise_covariance, gamma),
        )
        effort = self.FORCE_COSTS.sum(axis=1) * variance / (1 - gamma)
        return -weights @ (self.STATE_COSTS @ np.diag(visited) + effort)

    def compute_delivered_utility(
        self, policy: Any, weights: np.ndarray, gamma: float, episodes: int = 3
    ) -> np.ndarray:
        """The optimal utility plus the discounted advantages of the policy's actions.

        This estimate is unbiased, and its variance vanishes as the policy approaches the optimum.
        """
        discounts = gamma ** np.arange(math.ceil(math.log(0.002, gamma)))
        losses = np.zeros(len(weights))
        for row_index, row in enumerate(weights):
            gain, _, curvature = self.solve_riccati(row, gamma)
            for episode in range(episodes):
                observation, _ = self.reset(seed=row_index * episodes + episode)
                policy.reset()
                for discount in discounts:
                    force = policy.act(observation, row)
                    error = force - gain @ observation
                    losses[row_index] += discount * error @ curvature @ error / episodes
                    observation = self.step(force)[0]
        return self.compute_optimal_utility(weights, gamma) - losses

    def _compute_discounted_covariance(
        self, noise_covariance: np.ndarray, gamma: float
    ) -> np.ndarray:
        return np.diag(self.INITIAL_STATE_RANGE**2 / 3) + gamma / (1 - gamma) * noise_covariance


class Cue(gymnasium.Env):
    """The first observation says which of two doors hides gold; the other hides silver.

    The choice comes 15 steps later, and a third door always has some of each. Observations are the
    cue (zero after the first step), whether it is time to choose, and three channels of noise.
    """

    objectives = ("gold", "silver")
    DELAY = 15
    PRIZES = np.array([[1.0, 0.0], [0.0, 1.0], [0.6, 0.6]])

    observation_space = Box(-np.inf, np.inf, (5,))
    reward_space = Box(0.0, 1.0, (2,))

    def __init__(self) -> None:
        self.action_space = Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._gold_door = options["gold_door"] if options else int(self.np_random.integers(2))
        self._elapsed = 0
        return self._observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, Any, bool, bool, dict]:
        is_decision_step = self._elapsed == self.DELAY
        prize = self.PRIZES[action if action == 2 else action ^ self._gold_door]
        self._elapsed += 1
        return self._observe(), is_decision_step * prize, is_decision_step, False, {}

    def compute_optimal_utility(self, weights: np.ndarray, gamma: float) -> np.ndarray:
        return gamma**self.DELAY * (weights @ self.PRIZES.T).max(axis=1)

    def compute_memoryless_utility(self, weights: np.ndarray, gamma: float) -> np.ndarray:
        guess = weights @ self.PRIZES[:2].mean(axis=0)
        return gamma**self.DELAY * np.maximum(guess, weights @ self.PRIZES[2])

    def compute_random_utility(self, weights: np.ndarray, gamma: float) -> np.ndarray:
        return gamma**self.DELAY * weights @ self.PRIZES.mean(axis=0)

    def compute_delivered_utility(
        self, policy: Any, weights: np.ndarray, gamma: float, episodes: int = 8
    ) -> np.ndarray:
        """Both cues are evaluated equally often, so that sampling them adds no variance."""
        utilities = np.zeros(len(weights))
        for (row_index, row), episode in product(enumerate(weights), range(episodes)):
            seed = row_index * episodes + episode
            observation, _ = self.reset(seed=seed, options={"gold_door": episode % 2})
            policy.reset()
            for _ in range(self.DELAY + 1):
                observation, reward, *_ = self.step(policy.act(observation, row))
            utilities[row_index] += gamma**self.DELAY * row @ reward / episodes
        return utilities

    def _observe(self) -> np.ndarray:
        observation = self.np_random.standard_normal(5, np.float32)
        observation[0] = (2 * self._gold_door - 1) * (self._elapsed == 0)
        observation[1] = self._elapsed == self.DELAY
        return observation


class ScaleRewards(gymnasium.RewardWrapper):
    """The same task in other units. Weights divided by `factors` give the same trade-offs."""

    def __init__(self, env: gymnasium.Env, factors: Sequence[float]) -> None:
        super().__init__(env)
        self.factors = np.array(factors)
        self.reward_space = Box(-np.inf, np.inf, self.factors.shape)

    def reward(self, reward: Any) -> Any:
        return reward * self.factors
