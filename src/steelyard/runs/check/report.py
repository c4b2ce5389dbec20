"""The result of `check`, and its text."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import gymnasium
import numpy as np

from steelyard.envs.spaces.codec import Spaces
from steelyard.formatting import escape_control_characters
from steelyard.objectives import Objective

Seeding = Literal["repeatable", "global", "unseeded instances", "reset order", "ignored"]
_SEEDING_MESSAGES: dict[Seeding, str] = {
    "repeatable": "the same seed and actions gave the same episodes",
    "global": "ignores its seed and draws from np.random. Runs still repeat, because Steelyard "
    "seeds np.random for each instance; in your own loop, they will not. Draw from self.np_random.",
    "unseeded instances": "two instances differ under the same seed, so runs will not repeat. Seed "
    "whatever the constructor draws, or draw it in reset() from self.np_random.",
    "reset order": "episodes depend on the order of resets, not only on the seed, so every new "
    "instance repeats the same ones. In reset(), draw the episode (such as the recorded day) from "
    "self.np_random, and clear the last episode's state.",
    "ignored": "ignores its seed, or depends on the order of resets, so runs may not repeat. In "
    "reset(), call super().reset(seed=seed), draw from self.np_random, and clear the last "
    "episode's state.",
}


@dataclass(frozen=True, kw_only=True)
class CheckReport:
    label: str
    spaces: Spaces
    rewards: np.ndarray
    """One row for each step with random actions, in the user's sign and unit."""
    totals: np.ndarray
    """Likewise, one row for each episode that ended."""
    findings: tuple[str, ...]
    """Probable mistakes in the objectives or in how episodes end."""
    episode_lengths: tuple[int, ...]
    termination_count: int
    """How many of those episodes terminated; the others were truncated."""
    seeding: Seeding
    has_late_masks: bool
    """Whether step() gives action masks although reset() does not."""
    seconds_per_step: float
    is_compiled: bool
    is_replicable: bool
    instance_conflict: str | None
    """Why two instances cannot run in one process, if they cannot."""
    vector_summary: str | None
    """How a `VectorEnv` is reset and seeded; None for any other environment."""
    workers: int
    """The recommended number of worker processes; 0 if they would not speed up training."""
    suggested_steps: int
    simulator_seconds: float
    """The time that the environment needs for `suggested_steps`, with `workers`."""
    command: str

    def format_lines(self) -> list[str]:
        """Plain text, ending with the command to train with."""
        rows = [
            ("Environment", self.label),
            ("Observations", self._describe_observations()),
            ("Actions", self._describe_actions()),
            ("Rewards", f"per step, over {len(self.rewards):,} steps with random actions"),
            *(("", line) for line in self._describe_columns(self.rewards)),
            *self._list_total_rows(),
            ("Episodes", self._describe_episodes()),
            ("Seeding", _SEEDING_MESSAGES[self.seeding]),
            *([("Instances", self.instance_conflict)] if self.instance_conflict else []),
            *([("Vector", self.vector_summary)] if self.vector_summary else []),
            ("Speed", self._describe_speed()),
            ("Steps", self._describe_steps()),
            *(("Warning", finding) for finding in self.findings),
        ]
        lines = [f"{title:<14}{text}" for title, text in rows]
        return [
            escape_control_characters(line)
            for line in [*lines, "", "Train it with:", f"  {self.command}"]
        ]

    def __str__(self) -> str:
        return "\n".join(self.format_lines())

    def _describe_observations(self) -> str:
        shape = self.spaces.observation_shape
        is_image = self.spaces.has_image_observations
        encoding = f"{' × '.join(map(str, shape))} image" if is_image else f"vector of {shape[0]:,}"
        return f"{_format_space(self.spaces.observation_space)}; a {encoding}"

    def _describe_actions(self) -> str:
        kind = "discrete" if self.spaces.is_discrete else "continuous"
        if self.spaces.has_factored_actions:
            discrete_count = len(self.spaces.category_counts)
            continuous_count = self.spaces.action_size - discrete_count
            kind = f"{continuous_count:,} continuous and {discrete_count:,} discrete components"
        text = f"{_format_space(self.spaces.action_space)}; {kind}"
        if self.has_late_masks:
            return (
                f"{text}. Training rejects masks from step() alone: return info['action_mask'] "
                "from reset() too."
            )
        return f"{text}, with masks" if self.spaces.has_action_masks else text

    def _describe_columns(self, table: np.ndarray) -> Iterator[str]:
        width = max(map(len, self.spaces.objectives))
        for spec, values in zip(self.spaces.objective_specs, table.T, strict=True):
            direction = "; minimized" if spec.sign < 0 else ""
            yield f"{spec.name:<{width}}  {_describe_range(spec, values)}{direction}"

    def _list_total_rows(self) -> list[tuple[str, str]]:
        if not len(self.totals):
            return []
        lines = self._describe_columns(self.totals)
        return [("Totals", "per episode, undiscounted"), *(("", line) for line in lines)]

    def _describe_episodes(self) -> str:
        lengths = self.episode_lengths
        if not lengths:
            return (
                f"none ended in {len(self.rewards):,} steps. Training changes weights between "
                "episodes, so if they never end, add gymnasium.wrappers.TimeLimit."
            )
        return (
            f"{self.termination_count:,} terminated and {len(lengths) - self.termination_count:,} "
            f"truncated, after {min(lengths):,} to {max(lengths):,} steps"
        )

    def _describe_steps(self) -> str:
        text = f"start with {self.suggested_steps:,}"
        if self.is_compiled:
            return text
        return (
            f"{text}: about {_format_duration(self.simulator_seconds)} in the simulator, plus "
            "learning and evaluation"
        )

    def _describe_speed(self) -> str:
        if self.is_compiled:
            return "runs inside the compiled training loop, so workers are not used"
        if self.workers:
            advice = "workers should speed up training"
        elif self.vector_summary:
            advice = "all rows step together, so workers are not used"
        elif self.instance_conflict:
            advice = "workers would not speed up one instance"
        elif self.is_replicable:
            advice = "workers would not speed up training"
        else:
            advice = "there is one instance; an id or a function would allow copies > 1 and workers"
        return f"{self.seconds_per_step * 1e3:.3g} ms a step; {advice}"


def _format_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.0f} h"


def _describe_range(spec: Objective, values: np.ndarray) -> str:
    low, high, mean = values.min(), values.max(), values.mean(dtype=float)
    if low == high:
        return f"always {spec.format_value(low)}"
    return f"{low:.4g} to {high:.4g}, mean {spec.format_value(mean)}"


def _format_space(space: gymnasium.Space) -> str:
    text = " ".join(str(space).split())
    return text if len(text) <= 160 else text[:159] + "…"
