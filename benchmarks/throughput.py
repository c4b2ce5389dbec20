"""Steps a second of Steelyard's `ppo` against Stable-Baselines3's PPO, on Python environments.

    python benchmarks/throughput.py --peer-python PEER/bin/python    # about 3 minutes

Both have the same environment, cores, hidden layers (a separate actor and critic), number of
environments, rollout length, epochs and minibatch count: see throughput_side.py. Stable-Baselines3
learns one scalarization, at the fastest of four settings in a short trial. Steelyard learns all
weights, without its final evaluation. The steady rate excludes start-up. The whole-process time
includes imports and compilation, with an empty compilation cache.
"""

import argparse
import itertools
import os
import sys
import time

from peers import send_request, start_script
from throughput_side import ENVS

PEER = "stable-baselines3"
PEER_SETTINGS = [
    {"vector_env": vector_env, "threads": thread_count}
    for vector_env, thread_count in itertools.product(["DummyVecEnv", "SubprocVecEnv"], [1, 2])
]


def format_settings(settings):
    return ", ".join(f"{name}={value}" for name, value in settings.items()) or "defaults"


def select_peer_settings(env_name, options):
    request = {"package": PEER, "env": env_name, "iterations": options.trial_iterations}
    rates = []
    with start_script(options.peer_python, "throughput_side.py", [], options.cores) as process:
        for settings in PEER_SETTINGS:
            rates.append(send_request(process, request | {"options": settings})["steps_per_second"])
            label = f"{env_name}, {format_settings(settings)}"
            print(f"Trial of {label}: {rates[-1]:,.0f} steps/s", file=sys.stderr)
    return PEER_SETTINGS[rates.index(max(rates))]


def time_process(python, request, cores):
    start_time = time.perf_counter()
    with start_script(python, "throughput_side.py", [], cores) as process:
        result = send_request(process, request)
    return request | result | {"seconds": time.perf_counter() - start_time}


def compare_libraries(env_name, options):
    """Returns the table's rows for `env_name`."""
    steelyard_settings = {} if options.workers is None else {"workers": options.workers}
    request = {"env": env_name, "iterations": options.iterations}
    peer_request = request | {"package": PEER, "options": select_peer_settings(env_name, options)}
    steelyard_request = request | {"package": "steelyard", "options": steelyard_settings}
    peer = time_process(options.peer_python, peer_request, options.cores)
    steelyard = time_process(sys.executable, steelyard_request, options.cores)
    return [
        f"| {env_name} | {run['package']} {run['version']} | {format_settings(run['options'])} "
        f"| {run['steps']:,} | {run['steps_per_second']:,.0f} "
        f"| {run['steps_per_second'] / peer['steps_per_second']:.2f}× "
        f"| {run['seconds']:.1f} s | {peer['seconds'] / run['seconds']:.2f}× |"
        for run in (peer, steelyard)
    ]


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--peer-python", default=sys.executable, help="has benchmarks/requirements.txt installed")
    add("--cores", type=int, nargs="+", default=sorted(os.sched_getaffinity(0))[:2])
    add("--envs", nargs="+", choices=list(ENVS), default=list(ENVS))
    add("--iterations", type=int, default=80, help="rollouts in each timed run")
    add("--trial-iterations", type=int, default=6, help="rollouts for each setting of the peer")
    add("--workers", type=int, help="Steelyard's `workers`, instead of its default")
    options = parser.parse_args()
    if min(options.iterations, options.trial_iterations) < 2:
        parser.error("--iterations and --trial-iterations must be at least 2.")
    return options


def main():
    options = parse_arguments()
    rows = [row for env_name in options.envs for row in compare_libraries(env_name, options)]
    print(
        "| Environment | Library | Settings | Steps | Steady steps/s | Speedup "
        "| Whole process | Speedup |",
        "|---|---|---|---:|---:|---:|---:|---:|",
        *rows,
        sep="\n",
    )


if __name__ == "__main__":
    main()
