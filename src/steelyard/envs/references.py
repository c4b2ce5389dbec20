"""Reference Pareto fronts of known environments, from which regret is computed.

A wrong reference gives a wrong regret, so an environment that may have been modified has none.
"""

import json
from collections.abc import Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from steelyard.envs import minecart
from steelyard.envs.adapter import GymnasiumAdapter
from steelyard.envs.spaces.objectives import find_valid_declaration
from steelyard.envs.wrappers import get_max_episode_steps
from steelyard.errors import SteelyardError
from steelyard.objectives import Objective, get_signs


class ReferenceFront(NamedTuple):
    returns: np.ndarray
    """Discounted returns, (points, objectives). For any weights, the best is among them."""
    label: str
    """Either "optimal" or "best known", which a policy may exceed."""


_PASSIVE_WRAPPERS = {
    "gymnasium.HumanRendering",
    "gymnasium.OrderEnforcing",
    "gymnasium.PassiveEnvChecker",
    "gymnasium.RecordEpisodeStatistics",
    "gymnasium.RecordVideo",
    "gymnasium.RenderCollection",
    "mo_gymnasium.MORecordEpisodeStatistics",
}
_MAX_REFERENCE_EPISODE_LENGTH = 23
"""No reference of a built-in environment needs a longer episode."""
_MINECART_PLAN_GAMMA = 0.98


def find_reference_front(
    env: gymnasium.Env, gamma: float, objective_specs: Sequence[Objective] | None = None
) -> ReferenceFront | None:
    """The reference of a built-in environment, or the `pareto_front(gamma)` of a user's.

    A front is optimal only for the directions and sources that the environment declares, so there
    is none for `objective_specs` that change them.
    """
    declared = find_valid_declaration(env)
    specs = declared if objective_specs is None else objective_specs
    sources = [(spec.sign, spec.info_key) for spec in specs]
    if sources != ([(spec.sign, spec.info_key) for spec in declared] or [(1, None)] * len(specs)):
        return None
    front = _find_unsigned_front(env, gamma)
    if front is None or front.returns.shape[1] != len(specs):
        return front
    return front._replace(returns=front.returns * get_signs(specs))


def _find_unsigned_front(env: gymnasium.Env, gamma: float) -> ReferenceFront | None:
    time_limits = []
    while isinstance(env, gymnasium.Wrapper) and not _has_user_front(env):
        if type(env) is gymnasium.wrappers.TimeLimit:
            time_limits.append(get_max_episode_steps(env))
        elif not _preserves_returns(env):
            return None
        env = env.env
    base_env: Any = env.definition if type(env) is GymnasiumAdapter else env

    if _has_user_front(base_env):
        # `pareto_front` can only account for the time limit that the id was registered with.
        registered = env.spec and gymnasium.registry.get(env.spec.id)
        expected = registered.max_episode_steps if registered else None
        return _call_pareto_front(base_env, gamma) if set(time_limits) <= {expected} else None
    if any(limit < _MAX_REFERENCE_EPISODE_LENGTH for limit in time_limits):
        return None
    match _get_class_name(base_env):
        case "steelyard.Minecart":
            return _compute_minecart_front(base_env.noise, gamma)
        case "mo_gymnasium.Minecart":
            has_noise = _detect_minecart_noise(base_env)
            return None if has_noise is None else _compute_minecart_front(has_noise, gamma)
        case "mo_gymnasium.ResourceGathering":
            return _compute_resource_gathering_front(gamma)
        case (
            "steelyard.DeepSeaTreasure"
            | "mo_gymnasium.DeepSeaTreasure"
            | "mo_gymnasium.FruitTreeEnv"
        ):
            return _call_pareto_front(base_env, gamma)
    return None


def _get_package_name(definition: Any) -> str:
    return (getattr(definition, "__module__", None) or "").partition(".")[0]


def _get_class_name(instance: object) -> str:
    """Compared by name, so that the class is never imported and a subclass does not match."""
    return f"{_get_package_name(type(instance))}.{type(instance).__name__}"


def _preserves_returns(wrapper: gymnasium.Wrapper) -> bool:
    is_observation_wrapper = (
        type(wrapper).step is gymnasium.ObservationWrapper.step
        and type(wrapper).reset is gymnasium.ObservationWrapper.reset
    )
    return is_observation_wrapper or _get_class_name(wrapper) in _PASSIVE_WRAPPERS


def _has_user_front(base_env: object) -> bool:
    """Excludes a method inherited from a bundled environment: it may be wrong for the subclass."""
    method = getattr(type(base_env), "pareto_front", None)
    return method is not None and _get_package_name(method) not in ("mo_gymnasium", "steelyard")


def _call_pareto_front(base_env: Any, gamma: float) -> ReferenceFront:
    front = base_env.pareto_front(gamma)
    try:
        returns = np.array(front, dtype=float)
    except TypeError, ValueError:
        returns = np.empty(0)
    if returns.ndim != 2 or returns.size == 0 or not np.isfinite(returns).all():
        raise SteelyardError(
            f"{type(base_env).__name__}.pareto_front({gamma}) returned {front!r:.200}. "
            "Return one row of finite discounted returns for each point, or remove the method."
        )
    return ReferenceFront(returns, "optimal")


def _compute_minecart_front(has_noise: bool, gamma: float) -> ReferenceFront:
    """The returns of searched action sequences, better than MO-Gymnasium's at most weights."""
    returns = []
    for plan in json.loads(files(__package__).joinpath("minecart_plans.json").read_text()):
        actions = plan["actions"]
        stored_return = plan["mean_return_with_noise" if has_noise else "return_without_noise"]
        # All the ore is sold in the last step.
        ore = np.array(stored_return[:2]) * (gamma / _MINECART_PLAN_GAMMA) ** (len(actions) - 1)
        fuel = minecart.FUEL_PER_STEP[actions] @ gamma ** np.arange(len(actions), dtype=float)
        returns.append([*ore, fuel])
    return ReferenceFront(np.array(returns), "best known")


def _detect_minecart_noise(env: Any) -> bool | None:
    """Whether MO-Gymnasium's Minecart has ore noise; None if its settings are not the defaults."""
    settings = (env.frame_skip, env.incremental_frame_skip, env.capacity, env.ore_cnt, env.mine_cnt)
    if settings != (minecart.FRAMES_PER_STEP, True, minecart.CAPACITY, 2, 5):
        return None
    ores = np.array([[ore.args for ore in mine.distributions] for mine in env.mines])
    has_noise = bool(ores[..., 1].any())
    is_standard = (
        np.allclose([mine.pos for mine in env.mines], minecart.MINE_POSITIONS)
        and np.allclose(ores[..., 0], minecart.ORE_PER_FRAME)
        and np.allclose(ores[..., 1], has_noise * minecart.ORE_NOISE)
    )
    return has_noise if is_standard else None


def _compute_resource_gathering_front(gamma: float) -> ReferenceFront:
    """MO-Gymnasium's `pareto_front` omits the safe route to both resources."""
    routes: list[tuple[int, int, int, tuple[int, ...]]] = [
        # Gold, gem, episode length, and the steps at which an enemy is encountered.
        (0, 1, 10, ()),
        (1, 0, 8, (3, 5)),
        (1, 0, 10, (7,)),
        (1, 0, 12, ()),
        (1, 1, 12, (7, 9)),
        (1, 1, 14, (7,)),
        (1, 1, 18, ()),
    ]
    survival_probability = 0.9
    returns = []
    for gold, gem, steps, encounters in routes:
        discounted_deaths = sum(
            survival_probability**encounter_index * (1 - survival_probability) * gamma ** (step - 1)
            for encounter_index, step in enumerate(encounters)
        )
        discounted_success = survival_probability ** len(encounters) * gamma ** (steps - 1)
        returns.append([-discounted_deaths, gold * discounted_success, gem * discounted_success])
    return ReferenceFront(np.array(returns), "optimal")
