"""Training episodes as columns, and their log file."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple, Self, override

import numpy as np

from steelyard.objectives import Objective
from steelyard.optional import import_pandas
from steelyard.storage.csv_files import encode_csv
from steelyard.storage.csv_log import FLOAT32_FORMAT, CsvLog, decode_table, encode_table


@dataclass(frozen=True, eq=False)
class EpisodeLog:
    """Training episodes in the order in which they ended.

    Returns are discounted, and more is better in them.
    """

    step: np.ndarray
    """The step count, summed over all environments, when the episode ended."""
    seconds: np.ndarray
    length: np.ndarray
    weights: np.ndarray
    returns: np.ndarray
    regret: np.ndarray | None
    """None where the environment has no reference front."""
    totals: np.ndarray | None = None
    """Undiscounted sums, in the user's sign and unit. None if the log was started without them."""
    objective_specs: tuple[Objective, ...] = ()

    def __len__(self) -> int:
        return len(self.step)

    @property
    def utility(self) -> np.ndarray:
        return (self.weights * self.returns).sum(axis=1)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        names = [field.name for field in fields(cls) if field.name != "objective_specs"]
        columns = [[getattr(part, name) for part in parts] for name in names]
        concatenated: list = [
            None if any(chunk is None for chunk in column) else np.concatenate(column)
            for column in columns
        ]
        concatenated.append(parts[0].objective_specs)
        return cls(*concatenated)

    def to_table(self) -> np.ndarray:
        optional = [column for column in (self.regret, self.totals) if column is not None]
        columns = [self.step, self.seconds, self.length, self.weights, self.returns, *optional]
        return np.column_stack(columns)

    def to_pandas(self) -> Any:
        """A `pandas.DataFrame` with the columns of episodes.csv."""
        layout = EpisodeLayout(
            self.objective_specs, self.regret is not None, self.totals is not None
        )
        frame = import_pandas().DataFrame(self.to_table(), columns=layout.list_column_names())
        return frame.astype({"step": np.int64, "length": np.int64})


class EpisodeLayout(NamedTuple):
    """The columns of a log, which are fixed when its run starts."""

    objective_specs: tuple[Objective, ...]
    has_regret: bool
    has_totals: bool = True

    def list_column_names(self) -> list[str]:
        weights, returns, totals = (
            [f"{prefix} {spec.name}" for spec in self.objective_specs]
            for prefix in ("weight", "return", "total")
        )
        optional = ["regret"] * self.has_regret + totals * self.has_totals
        return ["step", "seconds", "length", *weights, *returns, *optional]

    def parse_table(self, table: np.ndarray) -> EpisodeLog:
        """The inverse of `EpisodeLog.to_table`."""
        count = len(self.objective_specs)
        weights, returns, regret, totals = np.split(
            table[:, 3:].astype(np.float32), np.cumsum([count, count, self.has_regret]), axis=1
        )
        return EpisodeLog(
            step=table[:, 0].astype(np.int64),
            seconds=table[:, 1].copy(),
            length=table[:, 2].astype(np.int64),
            weights=weights,
            returns=returns,
            regret=regret[:, 0] if self.has_regret else None,
            totals=totals if self.has_totals else None,
            objective_specs=self.objective_specs,
        )

    def make_empty_log(self) -> EpisodeLog:
        return self.parse_table(np.empty((0, len(self.list_column_names()))))


class EpisodeLogFile(CsvLog[EpisodeLog]):
    def __init__(self, path: Path, layout: EpisodeLayout) -> None:
        names = layout.list_column_names()
        super().__init__(path, header=encode_csv([names]))
        self.layout = layout
        self._column_formats = ["%d", "%.3f", "%d", *[FLOAT32_FORMAT] * (len(names) - 3)]

    @override
    def _encode(self, rows: EpisodeLog) -> bytes:
        return encode_table(rows.to_table(), self._column_formats)

    @override
    def _decode(self, content: bytes) -> EpisodeLog:
        table = decode_table(content[len(self._header) :], len(self._column_formats))
        return self.layout.parse_table(table)
