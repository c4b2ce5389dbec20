"""One run of operations.py: trains, records the time and memory, and then scores the policy."""

import importlib
import json
import os
import resource
import sys
import time
from pathlib import Path

TASK_MODULES = {
    "ColdStore": "operations_tasks",
    "Warehouse": "operations_tasks",
    "Fishery": "operations_tasks",
    "ServerPool": "operations_tasks",
    "Irrigation": "operations_irrigation",
    "Depot": "operations_depot",
    "HeatNetwork": "operations_heating",
    "Reactor": "operations_reactor",
    "SupplyChain": "operations_supply_chain",
    "FourTank": "operations_four_tank",
}
THIRD_PARTY_PACKAGES = {"SupplyChain": "gym_invmgmt", "FourTank": "pcgym"}


def load_task(name):
    return getattr(importlib.import_module(TASK_MODULES[name]), name)


def get_peak_megabytes(who):
    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return round(resource.getrusage(who).ru_maxrss * unit_bytes / 1e6)


def measure_run(settings, start_time):
    """`start_time` is the `time.time()` at which the parent started this process."""
    # Deferred, so that the parent stays small: a child inherits its peak memory.
    import steelyard

    env_class = load_task(settings["task"])
    arguments = {key: settings[key] for key in ("steps", "seed", "agent", "workers", "evaluate")}
    arguments = {key: value for key, value in arguments.items() if value is not None}
    run = steelyard.train(env_class, progress=False, **arguments, **settings["options"])
    result = {
        "seconds": round(time.time() - start_time, 1),
        "training_seconds": round(run.seconds, 1),
        "peak_megabytes": get_peak_megabytes(resource.RUSAGE_SELF),
        "child_peak_megabytes": get_peak_megabytes(resource.RUSAGE_CHILDREN),
        "has_compilation_cache": bool(os.environ.get("JAX_COMPILATION_CACHE_DIR")),
        "agent": run.policy.config.name,
        "gamma": run.policy.gamma,
        "copies": run.policy.run_spec.num_envs,
        "evaluation_steps": run.evaluation_steps,
        "verdict": run.diagnosis and run.diagnosis.verdict,
    }
    # Deferred, so that it is not timed.
    from operations_score import score_policy

    result["reference"] = "rule" if getattr(env_class, "rule_bounds", None) else "optimum"
    result["score"], result["standard_error"] = score_policy(env_class, run.policy)
    return result


if __name__ == "__main__":
    output_path, settings, start_time = sys.argv[1], json.loads(sys.argv[2]), float(sys.argv[3])
    record = {"settings": settings} | measure_run(settings, start_time)
    with Path(output_path).open("a") as output_file:
        print(json.dumps(record), file=output_file)
