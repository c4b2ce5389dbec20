"""The public `evaluate`: its arguments, and the weights that it measures."""

import contextlib
import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Any, Literal

import numpy as np

from steelyard.envs.factory import EnvFactory
from steelyard.envs.references import find_reference_front
from steelyard.envs.validation.preflight import prepare_new_run
from steelyard.errors import SteelyardError
from steelyard.evaluation.actors import UserController
from steelyard.evaluation.baseline_comparison import (
    BaselineComparison,
    DisplayedRows,
    compute_reserved_steps,
)
from steelyard.evaluation.baselines import (
    Controllers,
    check_baselines,
    parse_baselines,
    parse_controller,
)
from steelyard.evaluation.budget import validate_budget
from steelyard.evaluation.controller_task import make_placeholder_policy
from steelyard.evaluation.evaluator import Evaluator
from steelyard.evaluation.stages import (
    Measurement,
    StagePlan,
    measure_default_weights,
    measure_listed_weights,
    run_first_episode,
)
from steelyard.objectives import ObjectivesArgument, get_signs
from steelyard.pareto import confidence
from steelyard.pareto.front import Front
from steelyard.pareto.totals import find_full_length, summarize_front_rows
from steelyard.policy.policy import Policy
from steelyard.policy.validation import validate_gamma, validate_seed
from steelyard.preferences.weights import generate_simplex_weights, parse_weights, to_user_units
from steelyard.training.seeds import Stream

UNIFORM_WEIGHTS = 128
SCALED_WEIGHT_COUNT = 64
MAX_EPISODES = 10_000_000
_STEPS_WITHOUT_BUDGET = 100_000
_MIN_BASELINE_STEPS = 2_000


def evaluate(
    policy: Policy | Callable[..., Any],
    env: Any,
    gamma: float | None = None,
    episodes: int | None = None,
    weights: Any = None,
    seed: int = 0,
    workers: int = 0,
    *,
    budget: int | None = None,
    copies: int | None = None,
    baselines: Mapping[str, Any] | Literal[False] | None = None,
    objectives: ObjectivesArgument | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
) -> Front:
    """Measure the policy on whole episodes for each of `weights`, and return the front.

    Args:
        policy: A trained policy, or a callable from an observation to an action, whose front has
            one row.
        env: The environment, in any form that `train` takes.
        gamma: The discount of the returns; by default the policy's.
        episodes: The least number of episodes behind each row. By default, evaluation takes
            about a third of the training steps.
        weights: One weight vector or several. By default 128 uniform ones, the corners, and 64
            that are uniform in scaled units.
        seed: The same seed gives the same front.
        workers: Processes that step the environment's instances.
        budget: A hard limit on the steps, baselines included, in place of `episodes`. Fewer
            episodes and then fewer weights are run.
        copies: The most instances to have open; by default as many as in training.
        baselines: Controllers by name, to compare with besides random play and the best constant
            actions. False measures no baselines at all.
        objectives: For a callable, the objectives as `train` takes them.
        env_kwargs: Keyword arguments for the environment's constructor.
    """
    validate_seed(seed)
    gamma = None if gamma is None else validate_gamma(gamma)
    if budget is not None:
        budget = validate_budget(budget)
        if episodes is not None:
            raise SteelyardError(f"Cannot use budget={budget} with episodes. Give only one.")
    controllers = baselines if baselines is False else parse_baselines(baselines)
    controller = _parse_controller(policy, weights, objectives)
    env_factory = EnvFactory(env, env_kwargs)
    with contextlib.closing(env_factory):
        if not isinstance(policy, Policy):
            policy = make_placeholder_policy(prepare_new_run(env_factory, objectives))
            weights = np.ones(len(policy.objectives))
        listed_weights = None if weights is None else _parse_weight_rows(weights, policy.objectives)
        if episodes is not None:
            default_count = UNIFORM_WEIGHTS + SCALED_WEIGHT_COUNT + len(policy.objectives)
            row_count = default_count if listed_weights is None else len(listed_weights)
            _check_episodes(episodes, row_count)
        with Evaluator(
            policy,
            env_factory,
            seed,
            gamma=gamma,
            num_envs=copies,
            workers=workers,
            max_steps=budget,
            controller=controller,
        ) as evaluator:
            evaluator.steps += check_baselines(
                controllers or {}, env_factory, policy.spaces, budget
            )
            front = measure_front(evaluator, listed_weights, episodes, baselines=controllers)
    return attach_sampler(front, policy, env_factory, workers, copies, controller)


def measure_front(
    evaluator: Evaluator,
    weights: np.ndarray | None = None,
    episodes: int | None = None,
    budget: int | None = None,
    baselines: Controllers | Literal[False] | None = None,
) -> Front:
    """The arguments are those of `evaluate`, already checked, except for `budget`.

    That is a soft limit for the policy's rows, to which baselines add about a third. The hard
    limit is `evaluator.max_steps`; `BudgetExhaustedError` is raised if it holds no episode.
    """
    policy, initial_steps = evaluator.policy, evaluator.steps - evaluator.probe_step_count
    if weights is None and not policy.config.is_weight_conditioned:
        actor: Any = policy.controller.policy_fn
        weights = np.array(actor.weights)[None]
    reference = find_reference_front(
        evaluator.env_factory.first_instance, evaluator.gamma, policy.objective_specs
    )
    listed_weights = None if evaluator.controller else weights
    if weights is None:
        weights, is_uniform = get_default_weights(policy.return_scale)
    else:
        is_uniform = np.zeros(len(weights), bool)
    controllers = None if baselines is False else baselines or {}
    are_default = bool(is_uniform.any())
    result = _measure_rows(evaluator, weights, are_default, episodes, budget, controllers)
    rows = result.row_episodes
    front = Front(
        weights=weights[: len(rows)],
        returns=np.array([confidence.compute_mean(row.returns) for row in rows]),
        objectives=policy.objectives,
        objective_specs=policy.objective_specs,
        gamma=evaluator.gamma,
        errors=np.array([confidence.compute_standard_error(row.returns) for row in rows]),
        episodes=np.array([len(row.returns) for row in rows]),
        uniform=is_uniform[: len(rows)],
        reference=None if reference is None else reference.returns,
        reference_label="" if reference is None else reference.label,
        intervals=np.array([confidence.compute_interval(row.returns) for row in rows]),
        selected=result.selected,
        notes=_describe_caveats(evaluator, result),
        **summarize_front_rows(
            rows,
            get_signs(policy.objective_specs),
            find_full_length(rows, evaluator.env_factory.time_limit),
        ),
    )
    if controllers is not None:
        planned_steps = (evaluator.steps - evaluator.probe_step_count - initial_steps) / 3
        if not are_default:  # A few listed rows may take too few steps to search for constants.
            planned_steps = max(planned_steps, _MIN_BASELINE_STEPS)
        front = _add_baselines(front, evaluator, result, controllers, planned_steps, listed_weights)
    for note in front.notes:
        warnings.warn(note, stacklevel=3)
    return dataclasses.replace(front, evaluation_steps=evaluator.steps)


def _add_baselines(
    front: Front,
    evaluator: Evaluator,
    result: Measurement,
    controllers: Controllers,
    planned_steps: float,
    listed_weights: np.ndarray | None,
) -> Front:
    rows = front.non_dominated
    episodes = result.common_episodes.select((rows[:, None] == result.selected).argmax(axis=1))
    displayed = DisplayedRows(
        rows, front.weights[rows], episodes, result.first_index, result.is_noiseless
    )
    comparison = BaselineComparison(
        evaluator, displayed, controllers, planned_steps, listed_weights
    )
    # A baseline's longer episodes reveal a policy that always ends its own early.
    batches = result.row_episodes + comparison.run_baselines()
    full_length = find_full_length(batches, evaluator.env_factory.time_limit)
    if full_length != find_full_length(result.row_episodes, evaluator.env_factory.time_limit):
        summaries = summarize_front_rows(result.row_episodes, front.signs, full_length)
        front = dataclasses.replace(front, **summaries)
    baselines = comparison.summarize_baselines(full_length)
    return dataclasses.replace(front, baselines=baselines, notes=(*front.notes, *comparison.notes))


def _measure_rows(
    evaluator: Evaluator,
    weights: np.ndarray,
    are_default: bool,
    episodes: int | None,
    budget: float | None,
    controllers: Controllers | None,
) -> Measurement:
    """Leaves a part of the hard limit to the baselines, unless `controllers` is None."""
    first_episode = run_first_episode(evaluator, weights)
    length, reserved_steps = first_episode.lengths.item(), 0.0
    if controllers is not None:
        reserved_steps = compute_reserved_steps(evaluator.remaining_steps, length, len(controllers))
    with evaluator.reserve_steps(reserved_steps):
        if evaluator.max_steps is not None:
            budget = min(budget or np.inf, evaluator.remaining_steps + length)
        trained_steps = evaluator.policy.run_spec.steps or _STEPS_WITHOUT_BUDGET
        target_steps = int(min(max(trained_steps // 3, 20_000), 300_000, budget or 300_000))
        measure = measure_default_weights if are_default else measure_listed_weights
        return measure(evaluator, weights, StagePlan(first_episode, episodes, target_steps, budget))


def attach_sampler(
    front: Front,
    policy: Policy,
    env_factory: EnvFactory,
    workers: int = 0,
    copies: int | None = None,
    controller: UserController | None = None,
) -> Front:
    """The front, able to confirm a pick on seeds that it was not measured on."""
    open_sampler = functools.partial(
        Evaluator,
        policy,
        env_factory,
        stream=Stream.CONFIRMATION,
        gamma=front.gamma,
        num_envs=copies,
        workers=workers,
        horizon=front.horizon,
        controller=controller,
    )
    return dataclasses.replace(front, open_sampler=open_sampler)


def get_default_weights(scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners, then weights uniform in user and in scaled units, interleaved.

    Returns the weights, and a flag for those that are uniform in the user's units.
    """
    objective_count = len(scale)
    is_uniform = np.concatenate(
        [np.zeros(objective_count, bool), np.tile([True, True, False], SCALED_WEIGHT_COUNT)]
    )
    scaled_weights = [
        np.eye(objective_count),
        generate_simplex_weights(SCALED_WEIGHT_COUNT, objective_count, seed=1),
    ]
    weights = np.empty((len(is_uniform), objective_count), np.float32)
    weights[is_uniform] = generate_simplex_weights(UNIFORM_WEIGHTS, objective_count)
    weights[~is_uniform] = to_user_units(np.concatenate(scaled_weights), scale.astype(np.float64))
    return weights, is_uniform


def _describe_caveats(evaluator: Evaluator, result: Measurement) -> tuple[str, ...]:
    notes = []
    rows = result.row_episodes
    incomplete_lengths = np.concatenate([row.lengths[row.is_incomplete] for row in rows])
    if len(incomplete_lengths):
        notes.append(
            f"{len(incomplete_lengths):,} of {sum(len(row.lengths) for row in rows):,} evaluation "
            f"episodes did not end, and were truncated after {incomplete_lengths.min():,} steps "
            "or more. Their figures omit later rewards. If episodes do end, declare their maximum "
            "length with gymnasium.wrappers.TimeLimit."
        )
    if evaluator.dropped_count:
        notes.append(
            f"Evaluation episodes dropped for a non-finite value: {evaluator.dropped_count:,}. "
            f"{evaluator.invalid_episodes.first_error}"
        )
    if evaluator.seeding == "sequential":
        notes.append(
            "Episodes depend on the number of earlier resets, so these figures cover only one "
            "stretch of that sequence. In reset(), choose the episode with self.np_random."
        )
    return tuple(notes)


def _parse_controller(policy: Any, weights: Any, objectives: Any) -> UserController | None:
    """None for a `Policy`."""
    if isinstance(policy, Policy):
        if objectives is not None:
            raise SteelyardError("A trained policy keeps its own objectives. Omit objectives=.")
        return None
    if not callable(policy):
        raise SteelyardError(
            f"Cannot evaluate {policy!r:.200}. Give run.policy, steelyard.load(run_directory), or "
            "a function from an observation to an action."
        )
    if weights is not None:
        raise SteelyardError(
            "A callable takes no weights, so its front has one row. Omit weights=."
        )
    return UserController("The controller", parse_controller(policy, "The controller"))


def _parse_weight_rows(weights: Any, objectives: tuple[str, ...]) -> np.ndarray:
    listed = list(weights) if isinstance(weights, Iterable) else []
    has_rows = any(isinstance(row, Iterable) and not isinstance(row, str) for row in listed)
    return np.stack([parse_weights(row, objectives) for row in (listed if has_rows else [weights])])


def _check_episodes(episodes: object, row_count: int) -> None:
    limit = MAX_EPISODES // row_count
    if not isinstance(episodes, Integral) or not 1 <= int(episodes) <= limit:
        raise SteelyardError(
            f"episodes must be a whole number from 1 to {limit:,} for each of these {row_count} "
            f"weights, not {episodes!r}."
        )
