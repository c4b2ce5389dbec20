"""The results of `compare`: per-run indicators, their aggregates, tables and the report."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from steelyard.evaluation.evaluate import UNIFORM_WEIGHTS
from steelyard.experiments.jobs import Result, describe_failures
from steelyard.experiments.learning_curve import measure_delivered_utility
from steelyard.experiments.statistics import Estimate, compute_estimate
from steelyard.experiments.verdicts import (
    RunVerdict,
    build_baseline_table,
    format_verdict_counts,
    load_verdict,
)
from steelyard.formatting import Table
from steelyard.optional import import_pandas
from steelyard.pareto import indicators
from steelyard.preferences.weights import generate_simplex_weights
from steelyard.runs.result import Run
from steelyard.storage.csv_files import write_csv


class _Column(NamedTuple):
    title: str
    format_spec: str


_COLUMNS = {
    "delivered": _Column("Delivered utility", ".4g"),
    "share": _Column("Share of reference", ".1%"),
    "expected": _Column("Expected utility", ".4g"),
    "regret": _Column("Regret per episode", ".4g"),
    "seconds": _Column("Training seconds", ".1f"),
}


class ResultKey(NamedTuple):
    env: str
    agent: str


def measure_indicators(run: Run) -> dict[str, float]:
    """A run's indicators, on weights that are the same for every agent."""
    front, regret = run.front, run.episodes.regret
    assert front is not None and front.open_sampler is not None
    weights = generate_simplex_weights(UNIFORM_WEIGHTS, len(front.objectives))
    delivered_utility = front.delivered_utility
    # A single-policy agent, or a small evaluation budget, leaves the front with fewer rows.
    if front.uniform.sum() != len(weights):
        with front.open_sampler(0) as sampler:
            delivered_utility = measure_delivered_utility(sampler, weights)
    reference_utility = (
        0.0 if front.reference is None else indicators.expected_utility(front.reference, weights)
    )
    return {
        "gamma": front.gamma,
        "delivered": delivered_utility,
        "share": delivered_utility / reference_utility if reference_utility > 0 else np.nan,
        "expected": indicators.expected_utility(front.returns, weights),
        "regret": float(regret.mean()) if regret is not None and len(regret) else np.nan,
    }


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    results: dict[ResultKey, list[Result]]
    """One result per seed, for each pair of environment label and agent label."""
    statistic: str
    out: Path
    """The output directory."""

    @property
    def failures(self) -> list[Result]:
        return [result for group in self.results.values() for result in group if result.error]

    @property
    def report(self) -> Path:
        return self.out / "report.html"

    def estimate(self, env: str, agent: str, quantity: str = "delivered") -> Estimate:
        """Aggregates `quantity` over the finished seeds.

        `quantity` is "delivered" (utility), "share" (its ratio to the reference front's),
        "expected" (utility), "regret" or "seconds".
        """
        results = self.results[ResultKey(env, agent)]
        values = [_get_quantity(result, quantity) for result in results if not result.error]
        return compute_estimate(values, self.statistic)

    def table(self) -> str:
        """Markdown tables of each environment's agents and baselines, then the failures."""
        tables = [
            table.to_markdown() for env in self._env_labels for table in self._build_tables(env)
        ]
        return "\n\n".join([*tables, self._caption, describe_failures(self.failures)]).strip()

    def to_pandas(self) -> Any:
        """A `pandas.DataFrame` with a row for each run, and the columns of runs.csv."""
        header, rows = self._list_runs()
        return import_pandas().DataFrame(rows, columns=header)

    def __repr__(self) -> str:
        return self.table()

    def write(self) -> None:
        """Writes report.html, and runs.csv with a row for each run."""
        # Worker processes import this module, and do not need Matplotlib.
        from steelyard.experiments.figures import plot_learning_curves
        from steelyard.experiments.html_report import write_html_report

        sections: list[Any] = [self._caption, describe_failures(self.failures)]
        for env_index, env in enumerate(self._env_labels):
            sections.extend(self._build_tables(env))
            curves = {
                agent: [result.curve for result in results]
                for agent, results in self._get_finished_results(env).items()
            }
            if figure := plot_learning_curves(curves, env, env_index, self.statistic):
                sections.append(figure)
        write_html_report(self.report, "Comparison", sections)
        write_csv(self.out / "runs.csv", *self._list_runs())

    @cached_property
    def _verdicts(self) -> dict[ResultKey, list[RunVerdict]]:
        return {key: list(map(load_verdict, results)) for key, results in self.results.items()}

    def _list_runs(self) -> tuple[list[str], list[list[Any]]]:
        """The header and the rows. Unknown values are NaN or None."""
        verdicts = [verdict for group in self._verdicts.values() for verdict in group]
        names = dict.fromkeys(name for verdict in verdicts for name in verdict.baselines)
        header = [*ResultKey._fields, "seed", "steps", *_COLUMNS, "error", "verdict"]
        header += [f"{prefix} {name}" for name in names for prefix in ("gain over", "outperforms")]
        rows = []
        for key, results in self.results.items():
            for result, run in zip(results, self._verdicts[key], strict=True):
                quantities = [_get_quantity(result, name) for name in _COLUMNS]
                row = [*key, result.job.seed, result.steps, *quantities, result.error, run.verdict]
                for baseline in map(run.baselines.get, names):
                    row += (
                        [baseline.utility_gain, baseline.is_outperformed]
                        if baseline
                        else [np.nan, None]
                    )
                rows.append(row)
        return header, rows

    @property
    def _env_labels(self) -> list[str]:
        return list(dict.fromkeys(key.env for key in self.results))

    @property
    def _caption(self) -> str:
        return (
            f"The {self.statistic} over seeds, with its 95% bootstrap interval. "
            "Time excludes calibration and evaluation; "
            "it includes compilation only for a worker's first run of an agent."
        )

    def _get_finished_results(self, env: str) -> dict[str, list[Result]]:
        return {
            key.agent: [result for result in results if not result.error]
            for key, results in self.results.items()
            if key.env == env
        }

    def _build_tables(self, env: str) -> list[Table]:
        verdicts = {key.agent: runs for key, runs in self._verdicts.items() if key.env == env}
        table = self._build_agent_table(env)
        cells = ["Verdicts", *map(format_verdict_counts, verdicts.values())]
        if any(cells[1:]):
            rows = [[*row, cell] for row, cell in zip(table.rows, cells, strict=True)]
            table = Table(table.title, rows)
        baseline_table = build_baseline_table(env, verdicts, self.statistic)
        return [table] if baseline_table is None else [table, baseline_table]

    def _build_agent_table(self, env: str) -> Table:
        results_by_agent = self._get_finished_results(env)
        finished = [result for results in results_by_agent.values() for result in results]
        columns = {
            name: column
            for name, column in _COLUMNS.items()
            if any(np.isfinite(_get_quantity(result, name)) for result in finished)
            # Without a schedule each agent samples its own weights, so regret is not comparable.
            and (name != "regret" or finished[0].job.weights is not None)
        }
        rows = [["Agent", "Seeds", *[column.title for column in columns.values()]]]
        for agent, results in results_by_agent.items():
            cells = [
                self.estimate(env, agent, name).to_text(column.format_spec)
                for name, column in columns.items()
            ]
            seed_count = len(self.results[ResultKey(env, agent)])
            rows.append([agent, f"{len(results)}/{seed_count}", *cells])
        if not finished:
            return Table(env, rows)
        steps, gamma = finished[0].steps, _get_quantity(finished[0], "gamma")
        return Table(f"{env}: {steps:,} steps, discounted by γ = {gamma:g}", rows)


def _get_quantity(result: Result, quantity: str) -> float:
    if result.error:
        return np.nan
    return result.seconds if quantity == "seconds" else float(result.measured[quantity])
