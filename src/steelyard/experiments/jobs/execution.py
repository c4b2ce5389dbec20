"""Serializes a job, and executes it in a worker process."""

import pickle
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium
import jax

from steelyard.envs.factory import EnvFactory
from steelyard.envs.loading import find_registered_spec, is_bundled, make_portable_spec
from steelyard.errors import SteelyardError
from steelyard.experiments.jobs.job import Job, save_result
from steelyard.experiments.jobs.redaction import format_error
from steelyard.experiments.learning_curve import LearningCurveRecorder, delete_curve_files
from steelyard.runs.result import Run
from steelyard.runs.resume import resume
from steelyard.runs.train import train
from steelyard.storage.run_directory import CHECKPOINT_FILENAME, CheckpointMetadata, RunDirectory
from steelyard.storage.snapshot_files import SnapshotFiles
from steelyard.training.seed_batch import BatchAbortedError

_TRAINING_FIELDS = ("agent", "steps", "gamma", "seed", "weights", "copies", "objectives")
_MAX_CACHED_CONFIGURATIONS = 8
_cached_configurations: set[str] = set()


def serialize_job(job: Job) -> bytes:
    """Functions and classes defined in the user's script are pickled by value."""
    # The worker's registry lacks the ids that this process registered.
    spec = gymnasium.registry.get(job.env) if isinstance(job.env, str) else None
    try:
        return cloudpickle.dumps((job, spec and make_portable_spec(spec)))
    except (pickle.PicklingError, TypeError) as error:
        raise SteelyardError(
            f"Cannot pickle the job {job.name!r} for a worker process: {error}. "
            "Create unpicklable objects inside the environment's factory function."
        ) from None


def execute_job(payload: bytes, directory: Path, input_files: dict[str, Path]) -> str | None:
    """Runs a serialized job and writes its result file. Returns the error message, if it fails.

    `input_files` overrides the paths of `Job.find_input_files`.
    """

    def load_and_run() -> None:
        job = load_job(payload).replace_input_files(input_files)
        # The process outlives the job, so instances that `measure` opens must be closed too.
        with closing(EnvFactory(job.env, job.env_kwargs)) as env_factory:
            _train_and_measure(job, env_factory, RunDirectory(directory))

    return capture_error(load_and_run)


def capture_error(function: Callable[[], Any]) -> str | None:
    """Calls `function`. Returns the message of the exception that fails its job, if any."""
    try:
        function()
    except BatchAbortedError:
        raise
    except SteelyardError as error:
        return str(error)
    except (Exception, SystemExit) as error:
        return format_error(error)
    return None


def load_job(payload: bytes) -> Job:
    """Deserializes a job, and prepares this process for it."""
    job, spec = pickle.loads(payload)
    if spec:
        if is_bundled(spec):
            # Imports the package now, since a later import would register the id again.
            find_registered_spec(spec.id)
        gymnasium.registry[spec.id] = spec
    _limit_compilation_cache(job)
    return job


def train_job(
    job: Job, env_factory: EnvFactory, directory: RunDirectory
) -> tuple[Run, LearningCurveRecorder]:
    """Starts or resumes the job's run."""
    checkpoint = directory.load_checkpoint()
    start = checkpoint.metadata if checkpoint else CheckpointMetadata()
    del checkpoint
    recorder = LearningCurveRecorder(env_factory, job.seed, job.curve_points, directory.path, start)
    options: dict[str, Any] = {
        "callback": recorder,
        "baselines": job.baselines,
        "evaluate": job.evaluate,
        "progress": False,
        "report": False,
    }
    if directory.contains_run:
        run = resume(directory.path, env=env_factory, weights=job.weights, **options)
    else:
        settings = {name: getattr(job, name) for name in _TRAINING_FIELDS}
        run = train(env_factory, out=directory.path, **settings, **options)
    return run, recorder


def _train_and_measure(job: Job, env_factory: EnvFactory, directory: RunDirectory) -> None:
    run, recorder = train_job(job, env_factory, directory)
    env_factory.close()
    recorder.evaluate_points()
    measured = job.measure(run) if job.measure else {}
    seconds = recorder.subtract_overhead(run.seconds)
    save_result(directory.path, run.steps, seconds, recorder.to_array(), measured)
    (directory.path / CHECKPOINT_FILENAME).unlink(missing_ok=True)
    SnapshotFiles(directory.path).delete_all()
    delete_curve_files(directory.path)


def _limit_compilation_cache(job: Job) -> None:
    """Seeds reuse compiled code, but JAX's cache would grow with each configuration of a sweep."""
    configuration = repr(
        (job.env, job.agent, job.steps, job.gamma, job.copies, job.objectives, job.env_kwargs)
    )
    _cached_configurations.add(configuration)
    if len(_cached_configurations) > _MAX_CACHED_CONFIGURATIONS:
        jax.clear_caches()
        _cached_configurations.intersection_update({configuration})
