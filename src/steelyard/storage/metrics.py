"""Training metrics as columns, and their log file."""

import csv
from typing import override

import numpy as np

from steelyard.storage.csv_files import encode_csv
from steelyard.storage.csv_log import FLOAT32_FORMAT, CsvLog, decode_table, encode_table

type MetricColumns = dict[str, np.ndarray]

COUNTER_COLUMNS = ("step", "update_count")
"""The int64 columns, which are always present. All others are float32 means."""


def make_metric_columns(names: list[str], table: np.ndarray) -> MetricColumns:
    return {
        name: column.astype(np.int64 if name in COUNTER_COLUMNS else np.float32)
        for name, column in zip(names, table.T, strict=True)
    }


def make_empty_metric_columns() -> MetricColumns:
    return make_metric_columns([*COUNTER_COLUMNS], np.empty((0, len(COUNTER_COLUMNS))))


class MetricsLogFile(CsvLog[MetricColumns]):
    """The columns depend on the agent, so the first `append` writes the header."""

    @override
    def _encode(self, rows: MetricColumns) -> bytes:
        header = b"" if self.position.size or self._pending else encode_csv([list(rows)])
        formats = ["%d" if name in COUNTER_COLUMNS else FLOAT32_FORMAT for name in rows]
        return header + encode_table(np.column_stack(list(rows.values())), formats)

    @override
    def _decode(self, content: bytes) -> MetricColumns:
        if not content:
            return make_empty_metric_columns()
        header, _, body = content.partition(b"\n")
        (names,) = csv.reader([header.decode("utf-8-sig")])
        if tuple(names[: len(COUNTER_COLUMNS)]) != COUNTER_COLUMNS:
            raise ValueError(f"its columns do not start with {', '.join(COUNTER_COLUMNS)}")
        return make_metric_columns(names, decode_table(body, len(names)))
