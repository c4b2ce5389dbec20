"""morl-baselines for operations_peers.py, at settings chosen for runs of about two minutes."""

import random
import time
from contextlib import suppress
from importlib import import_module

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from peers_side import TimeCapReached
from pymoo.util.ref_dirs import get_reference_directions

UNLIMITED_STEPS = 10**9
SUPPORT_PARTITIONS = 5
COMMON_OPTIONS = {"net_arch": [64, 64], "batch_size": 64, "gradient_updates": 1, "gamma": 0.98}
COMMON_OPTIONS |= {"learning_starts": 1_000, "buffer_size": 500_000, "log": False}
Q_OPTIONS = {"initial_epsilon": 1.0, "final_epsilon": 0.1, "epsilon_decay_steps": 10_000}
Q_OPTIONS |= {"target_net_update_freq": 100}


def compute_learning_rate(update_count):
    """Rewards are noisy, so the rate must decay; the number of updates is not known in advance."""
    return 2e-3 / (1 + update_count / 5_000)


# `min_priority` is also the threshold of GPI-LS's Huber loss. At its default the loss fits the
# median, which omits rare penalties.
GPI_OPTIONS = {"learning_rate": compute_learning_rate, "per": False, "min_priority": 100.0}
GPI_OPTIONS |= {"use_gpi": False}
DISCRETE_AGENTS = {
    "gpi-ls": (
        "gpi_ls_jax.gpi_ls_jax:GPILS",
        GPI_OPTIONS | Q_OPTIONS | {"num_nets": 1, "drop_rate": 0.0},
    ),
    "envelope": (
        "envelope.envelope:Envelope",
        Q_OPTIONS | {"learning_rate": 1e-3, "num_sample_w": 2},
    ),
}
CONTINUOUS_AGENTS = {
    "gpi-ls": (
        "gpi_ls_jax.gpi_ls_continuous_action_jax:GPILSContinuousAction",
        GPI_OPTIONS | {"net_arch": [32, 32], "dropout_rate": 0.0},
    ),
    "capql": ("capql.capql:CAPQL", {"learning_rate": 1e-3, "alpha": 0.05}),
}


class TrainingEnv(gymnasium.Env):
    """A normalized task that raises at the deadline, since the peer's loops have no callback."""

    def __init__(self, task_class, normalization, seed, deadline):
        self._task, self._normalization, self._deadline = task_class(), normalization, deadline
        self.is_discrete = isinstance(task_class.action_space, spaces.Discrete)
        self.action_space = task_class.action_space if self.is_discrete else spaces.Box(-1, 1, (1,))
        self.observation_space = task_class.observation_space
        self.reward_dim = len(task_class.units)
        self.reward_space = spaces.Box(-np.inf, np.inf, (self.reward_dim,))
        self.step_count = 0
        # The offset avoids the seeds of `compute_score`.
        self.reset(seed=2**32 + seed)
        self.action_space.seed(seed)

    def to_task_action(self, action):
        space = self._task.action_space
        return (
            action if self.is_discrete else space.low + (action + 1) / 2 * (space.high - space.low)
        )

    def reset(self, *, seed=None, options=None):
        observation, info = self._task.reset(seed=seed)
        return self._normalization.normalize_observation(observation), info

    def step(self, action):
        if time.time() > self._deadline:
            raise TimeCapReached
        self.step_count += 1
        observation, reward, *status = self._task.step(self.to_task_action(action))
        observation = self._normalization.normalize_observation(observation)
        return observation, self._normalization.normalize_reward(reward), *status


def train_gpi_ls(agent, env):
    """Trains on a fixed grid of weights, and avoids two overheads that would dominate each step.

    `agent.train` would spend much of the time on evaluating candidate weights, and on compiling
    again for each size of the support.
    """
    support = get_reference_directions("uniform", env.reward_dim, n_partitions=SUPPORT_PARTITIONS)
    support = np.float32(support)
    # The library stores a list, and converts it to an array in every update.
    agent.weight_support, agent.set_weight_support = support, lambda _: None

    def explore(observation, weights):
        """Equivalent to the library's `act`, which is not compiled."""
        noise = np.random.normal(0, agent.policy_noise, 1).clip(-agent.noise_clip, agent.noise_clip)
        return np.clip(agent.eval(observation, weights) + noise, -1, 1)

    if not env.is_discrete:
        agent.act = explore
    agent.train_iteration(UNLIMITED_STEPS, support[0], list(support), True)


def train_policy(task_class, normalization, algorithm, seed, deadline):
    """Returns a function from an observation and weights to an action, and the step count."""
    for set_seed in (random.seed, np.random.seed, torch.manual_seed):
        set_seed(seed)
    env = TrainingEnv(task_class, normalization, seed, deadline)
    path, options = (DISCRETE_AGENTS if env.is_discrete else CONTINUOUS_AGENTS)[algorithm]
    module, name = path.split(":")
    agent_class = getattr(import_module(f"morl_baselines.multi_policy.{module}"), name)
    agent = agent_class(env, seed=seed, **COMMON_OPTIONS | options)
    with suppress(TimeCapReached):
        if algorithm == "gpi-ls":
            train_gpi_ls(agent, env)
        else:
            # Nothing is evaluated without logging, but creating 100 weights would take seconds.
            agent.train(
                UNLIMITED_STEPS,
                env,
                np.zeros(env.reward_dim),
                num_eval_weights_for_front=env.reward_dim,
            )

    def select_action(observation, weights):
        return env.to_task_action(agent.eval(observation, weights))

    return select_action, env.step_count
