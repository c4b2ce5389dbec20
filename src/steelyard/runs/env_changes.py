"""Detect and record that a run is resumed on another environment with the same spaces."""

import copy
import warnings
from typing import Any

from steelyard.envs.batched.row_env import get_user_env
from steelyard.envs.factory import EnvFactory
from steelyard.envs.fingerprint.digest import compute_fingerprint
from steelyard.envs.kwargs import accepts_kwargs, is_env_instance
from steelyard.envs.stored_kwargs import StoredKwargs, describe_kwargs
from steelyard.storage.run_directory import EnvChange, RunDirectory, RunSettings


def serialize_env(env_factory: EnvFactory) -> dict[str, Any]:
    """The settings' "env_factory": the label, a bundled id, and the stored form of the kwargs."""
    return env_factory.to_json() | describe_kwargs(env_factory).to_json()


def compute_env_digests(env_factory: EnvFactory) -> dict[str, str]:
    """Digests of an instance and, unless the caller gave one, of the factory that creates it."""
    # The resolved target, so that a class has one digest whether it is given or named.
    values = {"instance": get_user_env(env_factory.first_instance)}
    if not is_env_instance(env_factory.target):
        values["factory"] = env_factory.target
    return {name: compute_fingerprint(value).digest for name, value in values.items()}


def record_env_change(run_directory: RunDirectory, env_factory: EnvFactory, step: int) -> None:
    """If `env_factory` differs from the stored one, warn, store it and discard the front."""
    settings, digests = run_directory.load_settings(), compute_env_digests(env_factory)
    stored_kwargs = StoredKwargs.from_json(settings["env_factory"])
    changed_names = stored_kwargs.list_differences(describe_kwargs(env_factory))
    if not accepts_kwargs(env_factory.target):
        changed_names = []  # The digests cover any values that are built into it.
    if not changed_names and _is_same_env(settings, env_factory.label, digests):
        return
    old_label, new_label = settings["env"], env_factory.label
    difference = (
        f"the code or arguments of {new_label!r} have changed"
        if old_label == new_label
        else f"it was {old_label!r} and is now {new_label!r}"
    )
    if changed_names:
        difference += f" (env_kwargs {changed_names})"
    warnings.warn(
        f"The environment differs from the one that {run_directory.path} was trained on: "
        f"{difference}. The run continues on it from step {step:,}, and run.json records the "
        "change. The replay buffer keeps the old transitions, and the front is measured again.",
        stacklevel=1,
    )
    # Before the settings, so that a kill cannot leave the old front under the new label.
    if run_directory.load_policy_metadata().step:
        metadata, data, arrays = run_directory.load_policy()
        run_directory.save_policy(copy.replace(metadata, is_final=False), data, arrays)
    change = EnvChange(step=step, old_env=old_label, new_env=new_label)
    settings["env_changes"] = [*settings["env_changes"], change]
    settings["env"], settings["env_factory"] = new_label, serialize_env(env_factory)
    settings["env_digests"] = digests
    run_directory.save_settings(settings)


def _is_same_env(settings: RunSettings, label: str, digests: dict[str, str]) -> bool:
    stored = settings["env_digests"]
    # The factory first: an instance may hold values that differ in every process, such as a port.
    for name in ("factory", "instance"):
        if name in stored and name in digests:
            return stored[name] == digests[name]
    return settings["env"].rpartition(":")[2] == label.rpartition(":")[2]
