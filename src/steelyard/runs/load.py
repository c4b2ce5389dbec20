"""Load the policy and the environment of a stored run."""

import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from steelyard.envs.factory import EnvFactory
from steelyard.envs.kwargs import accepts_kwargs
from steelyard.envs.stored_kwargs import StoredKwargs, describe_kwargs
from steelyard.errors import SteelyardError
from steelyard.policy.policy import Policy
from steelyard.storage.errors import translate_read_errors
from steelyard.storage.run_directory import SETTINGS_FILENAME, RunDirectory
from steelyard.training.learner_files import load_policy


def load(out: str | Path) -> Policy:
    """The policy of a run directory, as of its last checkpoint. No environment is needed.

    `out` may also be the directory's policy file, or a file from `Learner.save`.
    """
    return load_policy(out)


def get_env_factory(
    run_directory: RunDirectory,
    env: Any,
    env_kwargs: Mapping[str, Any] | None = None,
    *,
    allows_changes: bool = False,
) -> EnvFactory:
    """A factory for `env`, or if that is None for the run's stored id, with the run's kwargs.

    `env_kwargs` must have each value of which the run stored only a digest. A value that differs
    from the run's is an error unless `allows_changes`.
    """
    env_json = run_directory.load_settings()["env_factory"]
    with translate_read_errors(run_directory.path / SETTINGS_FILENAME):
        stored = StoredKwargs.from_json(env_json)
        stored_values = stored.decode_values()
    options: dict[str, Any] = {"env_kwargs": env_kwargs, "default_kwargs": stored_values}
    factory = (
        EnvFactory.from_json(env_json, **options) if env is None else EnvFactory(env, **options)
    )
    if not accepts_kwargs(factory.target):
        if stored.names:
            warnings.warn(
                f"This run was trained with the env_kwargs {stored.names}, but {factory.label} "
                "takes no arguments, so it is used as it is.",
                stacklevel=1,
            )
        return factory
    actual = describe_kwargs(factory)
    # Those of `actual` too, since an edited file may hold a number for a path.
    _require_kwargs(stored.kwarg_digests | actual.kwarg_digests, env_kwargs or {})
    if not allows_changes and (names := stored.list_differences(actual)):
        raise SteelyardError(
            f"The env_kwargs {names} differ from those that this run was trained with. Pass the "
            "same values; stored ones may be omitted. To continue the run with other values, use "
            "resume. To measure its policy with them, call steelyard.evaluate(policy, env, "
            "env_kwargs=...)."
        )
    return factory


def _require_kwargs(names: Iterable[str], given: Mapping[str, Any]) -> None:
    if missing := [name for name in names if name not in given]:
        flags = " ".join(f"--env-kwarg {name}=VALUE" for name in missing)
        raise SteelyardError(
            f"This run was trained with the env_kwargs {missing}, whose values a run directory "
            f"does not store. Pass them again, with env_kwargs= or {flags}."
        )
