"""Exports every agent, and replays real episodes where only onnxruntime and NumPy are installed.

    python benchmarks/export.py

It makes that environment with pip, unless --python names one.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import venv
from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np

import steelyard
from steelyard.envs.factory import EnvFactory
from steelyard.formatting import format_text_table

MINECART, PIXELS = "steelyard/Minecart-v0", "steelyard/MinecartPixels-v0"
LANDMARKS = "steelyard/Landmarks-v0"
BASELINES = ("scalarized", "mo", "mn", "uvfa", "cn-active", "cn-uvfa")
CASES = {
    "cn": (MINECART, {}),
    **{name: (MINECART, {"agent": name}) for name in BASELINES},
    "cn-memory": (MINECART, {"memory": True}),
    "cn-pixels": (PIXELS, {"updates_per_step": 0.05}),
    "cn-paper": (MINECART, {"agent": steelyard.CN.paper()}),
    "cn-paper-pixels": (PIXELS, {"agent": steelyard.CN.paper(updates_per_step=0.01)}),
    "cac": (LANDMARKS, {"agent": "cac"}),
    "cac-memory": (LANDMARKS, {"agent": "cac", "memory": True}),
    "rc-adp": (LANDMARKS, {"agent": "rc-adp"}),
}
MAX_EPISODE_STEPS = 50


def record_calls(policy: steelyard.Policy, env: gymnasium.Env, calls: int, path: Path) -> None:
    """Save the policy's inputs and actions, over episodes with random weights, to `path`."""
    rng, rows, episode_step = np.random.default_rng(0), [], 0
    for call in range(calls):
        if episode_step == 0:
            observation, _ = env.reset(seed=call)
            weights = rng.dirichlet(np.ones(len(policy.objectives))).astype(np.float32)
            policy.reset()
        action = policy.act(observation, weights)
        rows.append((np.float32(observation), weights, episode_step == 0, action))
        observation, _, terminated, truncated, _ = env.step(action)
        episode_step = 0 if terminated or truncated else (episode_step + 1) % MAX_EPISODE_STEPS
    names = ("observation", "weights", "is_first", "action")
    np.savez(path, **dict(zip(names, zip(*rows, strict=True), strict=True)))


def create_minimal_venv(directory: Path) -> Path:
    venv.create(directory, with_pip=True)
    python = directory / "bin" / "python"
    subprocess.run([python, "-m", "pip", "install", "--quiet", "onnxruntime", "numpy"], check=True)
    return python


def measure_export(
    name: str, options: argparse.Namespace, python: Path, temporary_directory: Path
) -> list[str]:
    env, settings = CASES[name]
    # Calibration may change the policy, but is slow from pixels.
    quiet = {"progress": False, "evaluate": env != PIXELS}
    policy = steelyard.train(env, steps=options.steps, **quiet, **settings).policy
    start_time = time.perf_counter()
    model = steelyard.export(policy, temporary_directory / "policy.onnx")
    seconds = time.perf_counter() - start_time
    with closing(EnvFactory(env)) as factory:
        record_calls(
            policy, factory.first_instance, options.calls, temporary_directory / "calls.npz"
        )
    script = Path(__file__).with_name("export_side.py")
    result = json.loads(
        subprocess.check_output([python, "-I", script, model, temporary_directory / "calls.npz"])
    )
    print(name, result, file=sys.stderr)
    return [
        name,
        f"{seconds:.1f} s",
        f"{model.stat().st_size / 1e3:,.0f} kB",
        f"{result['seconds'] * 1e6:.0f} µs",
        f"{result['equal']} of {options.calls}",
        f"{result['difference']:.1g}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", type=Path, help="one with only onnxruntime and NumPy")
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--steps", type=int, default=5_000)
    parser.add_argument("--calls", type=int, default=2_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        python = options.python or create_minimal_venv(Path(temporary_directory, "venv"))
        rows = [
            measure_export(name, options, python, Path(temporary_directory))
            for name in options.cases
        ]
    header = ["Agent", "Export", "Size", "One call", "Actions within 1e-4", "Largest difference"]
    print(format_text_table([header, *rows], markdown=True))


if __name__ == "__main__":
    main()
