"""The operations score of a policy, with its standard error.

The score is 1 - (the policy's regret) / (the regret of the best constant action for each weight),
on undiscounted totals. Regret is measured from the task's reference: if that is a tuned rule, 1
equals the rule and more is possible.
"""

import hashlib
import inspect
import os
from pathlib import Path

import numpy as np
import operations_baselines
import operations_search
from operations_episodes import run_episodes
from operations_simulator import Simulator
from operations_tasks import OperationsEnv, make_test_seeds, make_test_weights

from steelyard.policy.controller import compile_controller

WEIGHT_COUNT = 16
CACHE_DIRECTORY = Path(__file__).parent / ".operations_cache"


def score_policy(env_class, policy):
    """Return the score of a `steelyard.Policy`, and its standard error over test episodes."""
    if issubclass(env_class, OperationsEnv):
        return compute_score(*env_class().measure_test_regrets(policy, load_solutions(env_class)))
    weights, seeds = make_test_cases(env_class)
    act = make_batched_actor(policy, weights.repeat(seeds.shape[1], axis=0))
    totals = run_episodes(env_class, act, seeds)
    return score_totals(totals, load_baselines(env_class), weights)


def make_test_cases(env_class):
    weights = make_test_weights(env_class.units, WEIGHT_COUNT)
    seeds = [make_test_seeds(index, env_class.test_episode_count) for index in range(WEIGHT_COUNT)]
    return weights, np.array(seeds)


def score_totals(totals, baselines, weights):
    regrets, constant_regrets = (
        np.einsum("wek,wk->we", baselines["reference_totals"] - other, weights)
        for other in (totals, baselines["constant_totals"])
    )
    return compute_score(regrets, constant_regrets)


def compute_score(regrets, constant_regrets):
    """Rows are weights and columns are episodes. The standard error is a ratio estimator's."""
    denominator = constant_regrets.mean(1).sum()
    ratio = regrets.mean(1).sum() / denominator
    residuals = regrets - ratio * constant_regrets
    variance = residuals.var(1, ddof=1).sum() / regrets.shape[1]
    return float(1 - ratio), float(np.sqrt(variance) / denominator)


def make_batched_actor(policy, weights):
    """`policy.act` for one episode for each row of `weights`, with one compiled call a step."""
    apply_controller = compile_controller(policy.controller, batched=True)
    weights = np.float32(weights / weights.sum(1, keepdims=True))
    masks = np.ones((len(weights), policy.spaces.mask_size), bool)
    memory = np.zeros((len(weights), policy.controller.memory_size), np.float32)

    def act(observations):
        nonlocal memory
        memory, actions = apply_controller(memory, np.float32(observations), weights, masks)
        return policy.spaces.decode_actions(np.asarray(actions))

    return act


def load_baselines(env_class):
    cases = make_test_cases(env_class)
    return load_cached(
        env_class, lambda: operations_baselines.measure_baselines(env_class(), *cases)
    )


def load_solutions(env_class):
    """The result of `solve_test_weights`."""
    names = "weights", "solutions", "constant_regrets"

    def solve():
        columns = zip(*env_class.solve_test_weights(WEIGHT_COUNT), strict=True)
        return dict(zip(names, columns, strict=True))

    arrays = load_cached(env_class, solve)
    return list(zip(*(arrays[name] for name in names), strict=True))


def load_cached(env_class, compute_arrays):
    """Cache named arrays on disk, until the source of the task or of the search changes."""
    dependencies = [
        *env_class.__mro__,
        Simulator,
        OperationsEnv,
        operations_baselines,
        operations_search,
    ]
    modules = dict.fromkeys(map(inspect.getmodule, dependencies))
    sources = [inspect.getsource(m) for m in modules if m.__name__.startswith("operations")]
    digest = hashlib.sha256(repr([WEIGHT_COUNT, sources]).encode()).hexdigest()[:12]
    path = CACHE_DIRECTORY / f"{env_class.__name__}-{digest}.npz"
    if not path.exists():
        CACHE_DIRECTORY.mkdir(exist_ok=True)
        partial_path = path.with_suffix(f".{os.getpid()}.npz")
        np.savez(partial_path, **compute_arrays())
        partial_path.replace(path)
    with np.load(path) as arrays:
        return dict(arrays)
