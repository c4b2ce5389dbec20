"""Converts a format-1 file's contents to format 2, in memory, after its checksum is verified."""

from typing import Any

import numpy as np

from steelyard.storage.migrations.array_names import migrate_array_name

Arrays = dict[str, np.ndarray]

_COUNTER_NAMES = ("step", "vector_step", "started_episode_count", "is_finished")
_SETTING_NAMES = {
    "source": "env_factory",
    "copies": "num_envs",
    "imposed_weights": "has_external_weights",
    "regret": "has_regret",
}
_RUN_SPEC_NAMES = {
    "objectives": "objective_count",
    "masked": "has_action_masks",
    "copies": "num_envs",
    "imposed_weights": "has_external_weights",
}
_LEARNER_NAMES = {
    "steps": "step_count",
    "actions": "action_count",
    "first": "is_first",
    "awaits_result": "is_awaiting_result",
}
_UNBOUNDED_DISTANCE = 1e30


def migrate_json(data: dict[str, Any]) -> dict[str, Any]:
    """For run.json and front.json. Other files are unchanged; see also `jobs_manifest`."""
    if data.keys() == {"position", "front"}:
        metadata = _migrate_metadata(data["position"])
        steps = data["front"]["evaluation_steps"] + metadata["calibration_step_count"]
        return {"metadata": metadata, "front": data["front"] | {"evaluation_steps": steps}}
    if not {"agent", "options", "schedule"} <= data.keys():
        return data
    settings = {"env_digests": {}, "env_changes": [], "has_external_weights": False}
    settings["has_totals"] = False
    settings |= _rename_keys(data, _SETTING_NAMES)
    settings["options"] = _migrate_options(data["options"])
    if data["schedule"]["kind"] == "timetable":
        settings["schedule"] = data["schedule"] | {"kind": "piecewise_constant"}
    return settings


def migrate_safetensors(data: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """For policies, checkpoints and `Learner` files. Other files are unchanged."""
    if "position" in data:
        is_checkpoint = not data["data"]
        description = (
            {"metric_sums": {}} if is_checkpoint else _migrate_policy_description(data["data"])
        )
        metadata = _migrate_metadata(data["position"])
        return {"metadata": metadata, "data": description}, _migrate_arrays(arrays)
    if "learner" not in data:
        return data, arrays
    progress = _rename_keys(data["learner"], _LEARNER_NAMES)
    pending_count = progress.pop("unrecorded", 0)
    arrays = {
        name: array[:pending_count] if name.startswith("backlog/") else array
        for name, array in arrays.items()
    }
    description = _migrate_policy_description(data)
    content = {"data": description, "learner": progress, "pending_count": pending_count}
    return content, _migrate_arrays(arrays)


def _migrate_metadata(position: list[Any]) -> dict[str, Any]:
    step, seconds, (size, checksum), is_final, calibration_step_count = position
    return {
        "step": step,
        "seconds": seconds,
        "episode_log": {"size": size, "checksum": checksum},
        "is_final": is_final,
        "calibration_step_count": calibration_step_count,
    }


def _migrate_policy_description(description: dict[str, Any]) -> dict[str, Any]:
    agent = description["agent"]
    run_spec = _rename_keys(description["problem"], _RUN_SPEC_NAMES)
    return {
        "agent": agent | {"options": _migrate_options(agent["options"])},
        "run_spec": {"has_external_weights": False} | run_spec,
        "spaces": description["spaces"],
        "calibration_table_size": description["menu"],
    }


def _migrate_options(options: dict[str, Any]) -> dict[str, Any]:
    """Sets the options that format 1 derived from others, so that training goes on as it did."""
    options = {name: value for name, value in options.items() if name != "default_gamma"}
    if "rehearsal" not in options:
        return options
    options |= {"final_stray_decay": options["stray_decay"], "vector_loss_weight": 0.03}
    if not options["rehearsal"]:
        options |= {
            "adaptive_loss": False,
            "exploration_schedule": "linear",
            "explore_then_commit": False,
            "early_update_boost": 0,
        }
    if not options["holding"]:
        options |= {"per_episode_epsilon": False, "cycle_removal": 0}
    return options


def _migrate_arrays(old_arrays: Arrays) -> Arrays:
    has_temperature = "loop/agent/learned/log_temperature" in old_arrays
    arrays = {migrate_array_name(name, has_temperature): x for name, x in old_arrays.items()}
    if (counters := arrays.pop("counters", None)) is not None:
        values = dict(zip(_COUNTER_NAMES, counters, strict=True))
        values |= {"dropped_episode_count": 0, "failure_count": 0}
        arrays |= {f"counters/{name}": np.array(value, np.int64) for name, value in values.items()}
    if (anchors := arrays.get("policy/calibration_table/weights")) is not None:
        # A format-1 table always uses its best anchor, however distant.
        arrays["policy/calibration_table/max_distance"] = np.array(_UNBOUNDED_DISTANCE, np.float32)
        arrays["policy/calibration_table/distance_penalty"] = np.zeros_like(anchors[0])
    if (returns := arrays.get("episode_statistics/returns")) is not None:
        # Never logged, since the episode log has no columns for them.
        arrays["episode_statistics/totals"] = np.zeros_like(returns)
    if (name := "runner/agent/explorer/steps") in arrays:
        arrays[name] = arrays[name].astype(np.int32)
    for prefix in ("runner/agent/exploration", "runner/agent/learner/exploration"):
        if f"{prefix}/archived/actions" in arrays:
            arrays.setdefault(f"{prefix}/mode_regrets", np.zeros(2, np.float32))
    if has_temperature:
        arrays.setdefault("runner/agent/has_terminated", np.array(False))
    if "runner/agent/train_state/is_stopped" in arrays:
        arrays["runner/agent/train_state/metric_sums"] = np.zeros(4, np.float32)
    return arrays


def _rename_keys(data: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    return {names.get(key, key): value for key, value in data.items()}
