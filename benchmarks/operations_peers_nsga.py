"""Direct policy search for operations_peers.py: pymoo's NSGA-II over radial-basis policies.

Each generation evaluates parents and offspring on the same fresh seeds, so that survival compares
them under common noise and no member keeps a favourable estimate.
"""

import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from gymnasium import spaces
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.population import Population
from pymoo.core.problem import Problem
from pymoo.core.termination import NoTermination

POPULATION_SIZE = 96
EPISODE_COUNT = 1
"""For each member in each generation."""
BASIS_COUNT = 6
MAX_INVERSE_RADIUS = 2.5
SELECTION_TIME_FRACTION = 0.07
"""Reserved for estimating the final members' totals on fresh episodes."""


def compute_actions(members, observations, action_space):
    """One action for each row of `members` (variables in [0, 1]) and `observations` (in [-1, 1]).

    A member has a centre, inverse radii and an output for each basis function. The activations are
    normalized, so that every observation has an action. These tasks' discrete actions are ordinal.
    """
    variables, size = members.reshape(len(members), BASIS_COUNT, -1), observations.shape[1]
    centres, inverse_radii = 2 * variables[..., :size] - 1, variables[..., size:-1]
    offsets = MAX_INVERSE_RADIUS * inverse_radii * (observations[:, None] - centres)
    activations = np.exp(-(offsets**2).sum(-1))
    mixture = (activations * variables[..., -1]).sum(-1) / activations.sum(-1)
    # The margin lets a mixture reach either bound exactly.
    fractions = np.clip(1.5 * mixture - 0.25, 0, 1)
    if isinstance(action_space, spaces.Discrete):
        return np.rint(fractions * (action_space.n - 1)).astype(int)
    return action_space.low + fractions[:, None] * (action_space.high - action_space.low)


def measure_totals(task_class, normalization, seeds, members):
    """Each member's mean totals. Episodes advance together, so that the policies are batched."""
    rows = np.repeat(members, len(seeds), axis=0)
    envs = [task_class() for _ in rows]
    observations = [
        env.reset(seed=seed)[0] for env, seed in zip(envs, seeds * len(members), strict=True)
    ]
    totals = np.zeros((len(rows), len(task_class.units)))
    for _ in range(task_class.horizon):
        inputs = normalization.normalize_observation(np.array(observations))
        actions = compute_actions(rows, inputs, task_class.action_space)
        outcomes = [env.step(action) for env, action in zip(envs, actions, strict=True)]
        observations, rewards, *_ = zip(*outcomes, strict=True)
        totals += rewards
    return totals.reshape(len(members), len(seeds), -1).mean(axis=1) / task_class.units


class PopulationEvaluator:
    def __init__(self, executor, worker_count, task_class, normalization, seed):
        self._executor, self._worker_count = executor, worker_count
        self._measure_totals = partial(measure_totals, task_class, normalization)
        self._horizon, self._rng = task_class.horizon, np.random.default_rng(seed)
        self.step_count = 0

    def evaluate_members(self, members):
        """Mean totals divided by the task's units, on fresh seeds that all `members` share."""
        seeds = self._rng.integers(2**32, 2**63, EPISODE_COUNT).tolist()
        self.step_count += len(members) * len(seeds) * self._horizon
        batches = np.array_split(members, self._worker_count)
        return np.vstack(list(self._executor.map(partial(self._measure_totals, seeds), batches)))


def train_policy(task_class, normalization, algorithm, seed, deadline):
    """Returns a function from an observation and weights to an action, and the step count."""
    variable_count = BASIS_COUNT * (2 * task_class.observation_space.shape[0] + 1)
    problem = Problem(n_var=variable_count, n_obj=len(task_class.units), xl=0.0, xu=1.0)
    search = NSGA2(POPULATION_SIZE).setup(problem, termination=NoTermination(), seed=seed)
    search_deadline = deadline - SELECTION_TIME_FRACTION * (deadline - time.time())
    worker_count = os.process_cpu_count()
    with ProcessPoolExecutor(worker_count) as executor:
        evaluator = PopulationEvaluator(executor, worker_count, task_class, normalization, seed)
        parents = Population()
        while not len(parents) or time.time() < search_deadline:
            offspring = search.ask()
            candidates = Population.merge(parents, offspring)
            candidates.set("F", -evaluator.evaluate_members(candidates.get("X")))
            search.tell(infills=offspring)
            parents = search.pop
        members, estimates = parents.get("X"), []
        while not estimates or time.time() < deadline:
            estimates.append(evaluator.evaluate_members(members))
    totals = np.mean(estimates, axis=0)

    def select_action(observation, weights):
        member = members[np.argmax(totals @ weights)]
        return compute_actions(member[None], observation[None], task_class.action_space)[0]

    return select_action, evaluator.step_count
