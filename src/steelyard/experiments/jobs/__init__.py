"""Runs a resumable sweep of training jobs in parallel, on this machine or on a Dask cluster."""

from steelyard.experiments.jobs.job import Job, Result, describe_failures
from steelyard.experiments.jobs.sweep import run_job_groups, run_jobs

__all__ = ["Job", "Result", "describe_failures", "run_job_groups", "run_jobs"]
