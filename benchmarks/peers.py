"""Steelyard against morl-baselines: the same environments, cores and evaluator.

    python benchmarks/peers.py --peer-python PEER/bin/python            # everything, for hours
    python benchmarks/peers.py --peer-python PEER/bin/python --quick    # about 10 minutes
    python benchmarks/peers.py run --envs minecart-v0 --algorithms gpi-ls/cheap --cores 1
    python benchmarks/peers.py report

Each run is a new process with an empty compilation cache, timed from before it starts, and saved
as one JSON file. Saved runs are skipped, and `report` rebuilds the tables and plots from them.
Each of Steelyard's points is a whole run with that step budget and default settings. A peer's
points are taken along one run, until its budget or the time cap ends it.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE, CalledProcessError, Popen
from typing import Any, NamedTuple

import mo_gymnasium
import numpy as np
from peers_report import STEELYARD, format_update_table, write_report

from steelyard.envs.references import find_reference_front
from steelyard.preferences.weights import generate_simplex_weights


class Task(NamedTuple):
    steps: int
    gamma: float
    weights: int
    """Evaluation weights, with one episode each. Fewer where episodes are long."""
    budgets: tuple[int, ...]
    """Those of Steelyard's shorter runs."""
    is_discrete: bool = True


TASKS = {
    "minecart-v0": Task(300_000, 0.98, 128, (25_000, 100_000)),
    "deep-sea-treasure-v0": Task(30_000, 0.99, 128, (2_000,)),
    "fruit-tree-v0": Task(30_000, 0.99, 128, (2_000,)),
    "mo-lunar-lander-v3": Task(200_000, 0.99, 128, (10_000, 25_000, 50_000, 100_000)),
    "mo-hopper-2d-v4": Task(50_000, 0.99, 24, (10_000, 20_000), is_discrete=False),
}
EVALUATION_STEPS = (2_500, 5_000, 10_000, 20_000, 35_000, 50_000, 75_000, 100_000, 150_000, 200_000)


def make_peer_config(agent: str, training: dict[str, Any], **options: Any) -> dict[str, Any]:
    return {"agent": agent, "training": training, "options": options}


# "published" is the library's defaults, with what its Minecart examples change. "cheap" is ours:
# small networks, a higher learning rate and shorter exploration, to make progress within the cap.
GPI = "gpi_ls_jax.gpi_ls_jax:GPILS"
GPI_CONTINUOUS = "gpi_ls_jax.gpi_ls_continuous_action_jax:GPILSContinuousAction"
ENVELOPE, CAPQL = "envelope.envelope:Envelope", "capql.capql:CAPQL"
LONG_ITERATIONS = {"checkpoints": False, "timesteps_per_iter": 10_000}
SHORT_ITERATIONS = {
    "checkpoints": False,
    "timesteps_per_iter": 2_500,
    "num_eval_episodes_for_front": 2,
}
EPSILON_SCHEDULE = {"initial_epsilon": 1.0, "final_epsilon": 0.05, "epsilon_decay_steps": 50_000}
GPI_EXAMPLE = {
    **EPSILON_SCHEDULE,
    "per": True,
    "target_net_update_freq": 200,
    "buffer_size": 200_000,
}
ENVELOPE_EXAMPLE = {**EPSILON_SCHEDULE, "batch_size": 64, "max_grad_norm": 0.1}
ENVELOPE_EXAMPLE |= {"homotopy_decay_steps": 10_000, "target_net_update_freq": 1_000}
SMALL_NETWORK = {
    "net_arch": [64, 64],
    "batch_size": 64,
    "learning_rate": 1e-3,
    "gradient_updates": 1,
}
FAST_SCHEDULE = {**SMALL_NETWORK, "epsilon_decay_steps": 10_000, "target_net_update_freq": 200}
DISCRETE_PEERS = {
    "gpi-ls/published": make_peer_config(GPI, LONG_ITERATIONS, **GPI_EXAMPLE),
    "gpi-ls/one-update": make_peer_config(GPI, LONG_ITERATIONS, **GPI_EXAMPLE, gradient_updates=1),
    "gpi-ls/cheap": make_peer_config(
        GPI, SHORT_ITERATIONS, **GPI_EXAMPLE | FAST_SCHEDULE, num_nets=1, drop_rate=0.0
    ),
    "envelope/published": make_peer_config(ENVELOPE, {}, **ENVELOPE_EXAMPLE),
    "envelope/cheap": make_peer_config(
        ENVELOPE, {}, **ENVELOPE_EXAMPLE | FAST_SCHEDULE, num_sample_w=2
    ),
}
CONTINUOUS_PEERS = {
    "gpi-ls/published": make_peer_config(GPI_CONTINUOUS, LONG_ITERATIONS),
    "gpi-ls/cheap": make_peer_config(GPI_CONTINUOUS, LONG_ITERATIONS, **SMALL_NETWORK),
    "capql/published": make_peer_config(CAPQL, {}),
    "capql/cheap": make_peer_config(CAPQL, {}, **SMALL_NETWORK),
}
QUICK = {
    "envs": ["minecart-v0", "deep-sea-treasure-v0"],
    "algorithms": [STEELYARD, "gpi-ls/one-update", "gpi-ls/cheap"],
    "seeds": [81],
    "cap": 60.0,
    "out": Path("runs/peers-quick"),
}


@contextmanager
def start_script(
    python: str, script: str, arguments: list[str], cores: list[int]
) -> Iterator[Popen]:
    """Run a script of this directory, pinned to `cores`, with an empty compilation cache."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        # Settings of OpenBLAS that a machine may carry would slow either side's NumPy.
        variables = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
        variables |= {"JAX_COMPILATION_CACHE_DIR": temporary_directory, "WANDB_MODE": "disabled"}
        variables |= {
            "JAX_PLATFORMS": "cpu",
            "CUDA_VISIBLE_DEVICES": "",
            "PYTHONWARNINGS": "ignore",
        }
        with Popen(
            [Path(python).absolute(), Path(__file__).resolve().with_name(script), *arguments],
            stdin=PIPE,
            stdout=PIPE,
            text=True,
            cwd=temporary_directory,
            env=variables,
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
        ) as process:
            yield process


def send_request(process: Popen, request: dict[str, Any]) -> dict[str, Any]:
    """Return the script's JSON response, skipping other output."""
    print(json.dumps(request), file=process.stdin, flush=True)
    for line in process.stdout:
        if line.startswith('{"'):
            return json.loads(line)
    raise CalledProcessError(process.wait(), process.args)


def time_run(python: str, request: dict[str, Any], cores: list[int]) -> dict[str, Any]:
    start_time = time.time()
    with start_script(python, "peers_side.py", [], cores) as process:
        return (
            request
            | send_request(process, request | {"start_time": start_time})
            | {"cores": len(cores)}
        )


def make_evaluation_settings(env_id: str) -> dict[str, Any]:
    """The evaluation settings that all algorithms on `env_id` share."""
    task, env = TASKS[env_id], mo_gymnasium.make(env_id)
    weights = generate_simplex_weights(task.weights, env.get_wrapper_attr("reward_space").shape[0])
    reference = find_reference_front(env, task.gamma)
    return {
        "env": env_id,
        "gamma": task.gamma,
        "weights": weights.tolist(),
        "reference": reference and float(np.max(weights @ reference.returns.T, axis=1).mean()),
        "reference_label": reference and reference.label,
    }


def make_requests(env_id: str, options: argparse.Namespace) -> list[dict[str, Any]]:
    task = TASKS[env_id]
    steps = options.steps or task.steps
    budgets = task.budgets if options.budgets is None else options.budgets
    steelyard_side = [
        {"algorithm": STEELYARD, "seed": seed, "steps": budget}
        for seed in options.seeds
        for budget in [*[budget for budget in budgets if budget < steps], steps]
    ]
    limits = {
        "steps": options.peer_steps,
        "cap": options.cap,
        "evaluation_steps": options.evaluation_steps,
    }
    peer_side = [
        {"algorithm": name, "seed": seed, **limits, **settings}
        for name, settings in (DISCRETE_PEERS if task.is_discrete else CONTINUOUS_PEERS).items()
        for seed in options.peer_seeds
    ]
    common = make_evaluation_settings(env_id)
    return [
        common | run for run in steelyard_side + peer_side if run["algorithm"] in options.algorithms
    ]


def run_all(options: argparse.Namespace) -> int:
    """Runs what is not saved yet, and returns the number of failures."""
    failure_count = 0
    for request in [item for env_id in options.envs for item in make_requests(env_id, options)]:
        name = "{env}_{algorithm}_{steps}_{seed}".format(**request).replace("/", "-")
        path = options.out / f"run_{name}.json"
        if path.exists():
            saved, expected = json.loads(path.read_text()), request | {"cores": len(options.cores)}
            if changed := [key for key in expected if saved.get(key) != expected[key]]:
                sys.exit(f"{path} was run with other {changed}. Delete it, or give another --out.")
            continue
        print(f"Running {name}", file=sys.stderr)
        python = sys.executable if request["algorithm"] == STEELYARD else options.peer_python
        try:
            path.write_text(json.dumps(time_run(python, request, options.cores)))
        except CalledProcessError:
            print(f"{name} failed, and is left out.", file=sys.stderr)
            failure_count += 1
    return failure_count


def time_updates(options: argparse.Namespace) -> None:
    shapes, core = ["[4, 256, 128]", "[3, 128, 128]"], options.cores[:1]
    with (
        start_script(
            sys.executable, "peers_update.py", [STEELYARD, *shapes], core
        ) as steelyard_side,
        start_script(options.peer_python, "peers_update.py", ["peer", *shapes], core) as peer_side,
    ):
        iterations = [
            [send_request(steelyard_side, {}), send_request(peer_side, {})]
            for _ in range(options.update_iterations + 1)
        ]
    # In the first iteration, the peer may still be starting.
    (options.out / "update.json").write_text(json.dumps(iterations[1:]))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, numbers = parser.add_argument, {"type": int, "nargs": "+"}
    algorithms = [STEELYARD, *(DISCRETE_PEERS | CONTINUOUS_PEERS)]
    add("part", nargs="?", default="all", choices=["all", "run", "update", "report"])
    add("--quick", action="store_true", help="other defaults, for about 10 minutes in all")
    add("--out", type=Path, default=Path("runs/peers"))
    add("--peer-python", default=sys.executable, help="has benchmarks/requirements.txt installed")
    add("--cores", **numbers, default=sorted(os.sched_getaffinity(0))[:2], help="for every run")
    add("--envs", nargs="+", choices=list(TASKS), default=list(TASKS))
    add("--algorithms", nargs="+", choices=algorithms, default=algorithms)
    add("--seeds", **numbers, default=[92, 93, 94, 95, 96], help="Steelyard's")
    add("--peer-seeds", **numbers, default=[0])
    add("--steps", type=int, help="Steelyard's full budget, instead of each environment's own")
    add("--budgets", type=int, nargs="*", help="of Steelyard's shorter runs")
    add("--peer-steps", type=int, default=300_000, help="a peer's budget")
    add(
        "--evaluation-steps",
        **numbers,
        default=list(EVALUATION_STEPS),
        help="steps at which a peer is scored",
    )
    add("--cap", type=float, default=600.0, help="seconds after which a peer is stopped")
    add("--update-iterations", type=int, default=30, help="alternating timings of an update")
    if parser.parse_args().quick:
        parser.set_defaults(**QUICK)
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    options.out.mkdir(parents=True, exist_ok=True)
    failure_count = run_all(options) if options.part in ("all", "run") else 0
    if options.part in ("all", "update"):
        time_updates(options)
    print(write_report(options.out), format_update_table(options.out), sep="\n")
    sys.exit(f"{failure_count} runs failed." if failure_count else 0)


if __name__ == "__main__":
    main()
