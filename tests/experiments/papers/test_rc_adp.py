import csv
from types import SimpleNamespace

import numpy as np
import pytest

from steelyard import SteelyardError
from steelyard.experiments.jobs import sweep
from steelyard.experiments.papers import rc_adp


def mock_job_results(monkeypatch, error=None):
    """Every run has a return of 50 for each objective, against an optimum of 100."""
    trajectory = np.linspace([40, 8], [40, 45], 61)
    returns = np.full((120, 3), 50.0)

    def run_jobs(jobs, out, *_):
        return [
            SimpleNamespace(
                job=job,
                error=error if job.name == "default" else None,
                measured={
                    "returns": returns if job.name == "default" else returns[:1],
                    "path": trajectory,
                    "paths": np.stack([trajectory, trajectory]),
                },
            )
            for job in jobs
        ]

    monkeypatch.setattr(sweep, "run_jobs", run_jobs)
    monkeypatch.setattr(
        rc_adp, "compute_optimal_scalarized_returns", lambda _, rows: np.full(len(rows), 100.0)
    )


def test_reproduce_writes_a_table_and_four_figures(tmp_path, monkeypatch):
    mock_job_results(monkeypatch)
    table = rc_adp.reproduce(tmp_path, runs=3)
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]
    assert rows == [[name, "0.500", "0.500", "0 of 3"] for name in ("paper", "online", "default")]
    assert len(list(tmp_path.glob("figure-*.png"))) == 4
    with (tmp_path / "returns.csv").open(encoding="utf-8-sig") as file:
        assert len(list(csv.DictReader(file))) == 9


def test_one_failed_run_raises_and_writes_no_table(tmp_path, monkeypatch):
    mock_job_results(monkeypatch, error="The disk is full.")
    with pytest.raises(SteelyardError, match="disk is full"):
        rc_adp.reproduce(tmp_path, runs=1)
    assert not (tmp_path / "table.md").exists()
