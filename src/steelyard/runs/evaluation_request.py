"""The baselines and the step budget of the evaluation that ends a run."""

import warnings
from typing import Any

from steelyard.evaluation.baselines import check_baselines, parse_baselines
from steelyard.evaluation.budget import check_budget, validate_budget
from steelyard.runs.config import RunConfig
from steelyard.storage.run_directory import RunDirectory

MIN_DEFAULT_BUDGET = 100_000
_BUDGET_NAME = "evaluation_budget"


class EvaluationRequest:
    """The arguments `baselines` and `evaluation_budget`, merged with those that a run stored."""

    def __init__(self, baselines: Any, budget: Any) -> None:
        self.controllers = parse_baselines(baselines)
        self.has_new_baselines = baselines is not None
        self.has_new_budget = False
        self.missing_names: list[str] = []
        """The run's earlier baselines that were not passed again."""
        self.check_step_count = 0
        self._labels = {
            name: value if isinstance(value, str) else ""
            for name, value in (baselines or {}).items()
        }
        self._budget = None if budget is None else validate_budget(budget, _BUDGET_NAME)

    def get_budget(self, trained_steps: int) -> int:
        return self._budget or max(trained_steps, MIN_DEFAULT_BUDGET)

    def check(self, config: RunConfig, run_directory: RunDirectory | None) -> None:
        """Before training: raise for a budget that is too small, or a baseline that fails."""
        if self._budget:
            check_budget(self._budget, config.env_factory, _BUDGET_NAME)
        if run_directory:
            settings = run_directory.load_settings()
            stored_labels = settings.get("baselines", {})
            self.missing_names = [name for name in stored_labels if name not in self.controllers]
            if not self.has_new_baselines:
                self._labels = stored_labels
            self.has_new_budget = self._budget not in (None, settings.get("evaluation_budget"))
            self._budget = self._budget or settings.get("evaluation_budget")
        self.check_step_count = check_baselines(
            self.controllers, config.env_factory, config.spaces, self.get_budget(0)
        )

    def save(self, run_directory: RunDirectory) -> None:
        stored = run_directory.load_settings()
        settings = stored.copy()
        if self._labels or "baselines" in settings:
            settings["baselines"] = self._labels
        if self._budget:
            settings["evaluation_budget"] = self._budget
        if settings != stored:
            run_directory.save_settings(settings)

    def warn_of_missing_baselines(self) -> None:
        if self.missing_names:
            warnings.warn(
                f"This run's baselines {self.missing_names} will not be measured, because a run "
                "directory stores no code. Pass them again, with baselines= or "
                "--baseline NAME=file.py:callable.",
                stacklevel=1,
            )
