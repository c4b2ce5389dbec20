"""The hard limit on evaluation's steps: its validation, and the error for reaching it."""

from numbers import Integral
from typing import Any

from steelyard.envs.factory import EnvFactory
from steelyard.errors import SteelyardError
from steelyard.evaluation.episode_limit import MAX_DECLARED_LIMIT
from steelyard.pareto.episodes import EpisodeBatch


class BudgetExhaustedError(SteelyardError):
    """An evaluator reached `max_steps` before all the requested episodes had ended."""

    def __init__(self, message: str, finished: EpisodeBatch) -> None:
        super().__init__(message)
        self.finished = finished
        """The episodes before the first unfinished one, on one axis, in the order of starting.

        Later episodes are omitted even if they ended, since those would be the shorter ones.
        """

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (*self.args, self.finished)


def validate_budget(budget: object, name: str = "budget") -> int:
    if isinstance(budget, bool) or not isinstance(budget, Integral) or int(budget) < 1:
        raise SteelyardError(
            f"Cannot use {name}={budget!r:.200}. Give a positive whole number of steps."
        )
    return int(budget)


def check_budget(budget: object, env_factory: EnvFactory, name: str = "evaluation_budget") -> int:
    """The user's `budget`, if it holds one episode of the environment's declared time limit."""
    steps, time_limit = validate_budget(budget, name), env_factory.time_limit or 0
    if steps < time_limit <= MAX_DECLARED_LIMIT:
        raise SteelyardError(
            f"{name}={steps} cannot hold one episode of {env_factory.label}, which takes up to "
            f"{time_limit:,} steps. The minimum is {time_limit}; give at least {20 * time_limit} "
            "for a front with baselines."
        )
    return steps
