"""What an objective measures, in which unit, and in which direction it is better."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass
from typing import Any, Literal

import numpy as np

from steelyard.errors import SteelyardError


@dataclass(frozen=True)
class Objective:
    """A quantity that the environment gives at each step, with its natural sign.

    Rewards and returns are `sign` times the quantity, so more is always better in them. Totals
    are sums of the quantity itself.
    """

    name: str
    _: KW_ONLY
    unit: str = ""
    direction: Literal["maximize", "minimize"] = "maximize"
    info_key: str | None = None
    """The quantity is `info[info_key]`; if None, the next component of the reward."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise SteelyardError(f"An objective's name must be text, not {self.name!r:.200}.")
        if self.direction not in ("maximize", "minimize"):
            raise SteelyardError(
                f"The direction of {self.name!r} must be 'maximize' or 'minimize', "
                f"not {self.direction!r:.200}."
            )
        if not isinstance(self.unit, str) or not isinstance(self.info_key, str | None):
            raise SteelyardError(
                f"The unit and info_key of {self.name!r} must be text; got "
                f"unit={self.unit!r:.200} and info_key={self.info_key!r:.200}."
            )

    @property
    def sign(self) -> int:
        return -1 if self.direction == "minimize" else 1

    @property
    def label(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    def format_value(self, value: float) -> str:
        return f"{value + 0.0:.4g} {self.unit}".rstrip()  # The addition turns -0 into 0.


type ObjectivesArgument = Sequence[str | Objective]
"""The `objectives` parameter. A name stands for a maximized component of the reward."""


def get_signs(objective_specs: Iterable[Objective]) -> np.ndarray:
    """The factors that convert between totals and undiscounted sums of rewards."""
    return np.array([objective.sign for objective in objective_specs], np.float64)


def specs_to_json(objective_specs: Iterable[Objective]) -> list[dict[str, Any]]:
    return [asdict(objective) for objective in objective_specs]


def get_stored_specs(spaces_json: Mapping[str, Any]) -> tuple[Objective, ...]:
    """The objectives in the result of `Spaces.to_json`, which has only the names of plain ones."""
    try:
        names = spaces_json["objectives"]
        if "objective_specs" not in spaces_json:
            return tuple(map(Objective, names))
        specs = tuple(Objective(**fields) for fields in spaces_json["objective_specs"])
        if [spec.name for spec in specs] != names:
            raise ValueError("objective_specs and objectives have different names")
    except (LookupError, TypeError, ValueError) as error:
        raise SteelyardError(f"The stored objectives are damaged: {error!r:.200}.") from None
    return specs
