"""The diagnoses and baselines of a comparison's runs, and their table."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from steelyard.errors import SteelyardError
from steelyard.experiments.jobs import Result
from steelyard.experiments.statistics import compute_estimate
from steelyard.formatting import Table
from steelyard.objectives import Objective
from steelyard.pareto.baseline import Baseline
from steelyard.storage.run_directory import RunDirectory


class RunVerdict(NamedTuple):
    seed: int
    verdict: str | None = None
    baselines: Mapping[str, Baseline] = {}
    objective_specs: tuple[Objective, ...] = ()


def load_verdict(result: Result) -> RunVerdict:
    """Empty for a failed run, and for one whose directory has no readable front."""
    directory = RunDirectory(result.output_directory)
    with suppress(SteelyardError):
        if not result.error and (front := directory.load_front()) is not None:
            diagnosis = directory.load_diagnosis()
            # Further constants differ between runs, and share the first one's verdict.
            baselines = {
                name: baseline
                for name, baseline in front.baselines.items()
                if baseline.kind != "constant" or name == "constant"
            }
            verdict = None if diagnosis is None else diagnosis.verdict
            return RunVerdict(result.job.seed, verdict, baselines, front.objective_specs)
    return RunVerdict(result.job.seed)


def format_verdict_counts(runs: Sequence[RunVerdict]) -> str:
    counts = Counter(run.verdict for run in runs if run.verdict)
    return ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())


def build_baseline_table(
    env: str, runs_by_agent: Mapping[str, Sequence[RunVerdict]], statistic: str
) -> Table | None:
    """Each baseline's totals, and the number of runs in which each agent outperforms it."""
    runs = [run for runs in runs_by_agent.values() for run in runs if run.baselines]
    if not runs:
        return None
    labels = [objective.label for objective in runs[0].objective_specs]
    rows = [["Baseline", *labels, *(f"{agent} is better in" for agent in runs_by_agent)]]
    for name in dict.fromkeys(name for run in runs for name in run.baselines):
        # Runs with one seed share episodes, so they count as one sample.
        totals_by_seed = defaultdict(list)
        for run in runs:
            if name in run.baselines:
                totals_by_seed[run.seed].append(run.baselines[name].totals)
        totals = np.array([np.mean(values, axis=0) for values in totals_by_seed.values()])
        cells = [compute_estimate(column.tolist(), statistic).to_text(".4g") for column in totals.T]
        rows.append([name, *cells, *(_count_wins(name, runs) for runs in runs_by_agent.values())])
    return Table(f"{env}: episode totals of the baselines", rows)


def _count_wins(name: str, runs: Sequence[RunVerdict]) -> str:
    outcomes = [run.baselines[name].is_outperformed for run in runs if name in run.baselines]
    suffix = f" ({outcomes.count(None)} undecided)" if None in outcomes else ""
    return f"{outcomes.count(True)} of {len(outcomes)} runs{suffix}" if outcomes else ""
