"""The totals of a task's reference controller and best constant actions on the test episodes."""

import numpy as np
from operations_search import search_parameters

FIRST_TUNING_SEED = 1_000_000


def tune_controller(evaluate, all_bounds, weights, episode_count):
    """Return the best parameters within any of `all_bounds`, on seeds that no test episode has."""
    seeds = FIRST_TUNING_SEED + np.arange(episode_count)[None]
    searches = [
        search_parameters(lambda rows: evaluate(rows, seeds).mean(1), bounds, weights)
        for bounds in all_bounds
    ]
    parameters, utilities = map(np.array, zip(*searches, strict=True))
    return parameters[utilities.argmax(0), np.arange(len(weights))]


def measure_baselines(env, weights, seeds):
    """Totals have the shape (weights, episodes, objectives); `seeds` has a row for each weight.

    A simulator that is too slow for the search has a `tuning_model`. It is used only to choose
    parameters: the totals always come from `env`.
    """
    episode_count = env.tuning_episode_count
    model = getattr(env, "tuning_model", env)
    constants = tune_controller(
        model.evaluate_constants, env.constant_bounds, weights, episode_count
    )
    result = {"constants": constants, "constant_totals": env.evaluate_constants(constants, seeds)}
    if env.rule_bounds is None:
        return result | {"reference_totals": env.evaluate_optimum(weights, seeds)}
    rules = tune_controller(model.evaluate_rules, [env.rule_bounds], weights, episode_count)
    return result | {"rules": rules, "reference_totals": env.evaluate_rules(rules, seeds)}
