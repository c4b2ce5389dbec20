"""Times one double-Q update on Minecart for either side of peers.py, at equal network and batch.

Each side samples from a prioritised replay and writes the priorities back, as it does in training.
Each input line requests one short timing of each workload, so that the sides can alternate and
a change in the machine's load affects both.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import mo_gymnasium
import numpy as np

STORED_STEPS = 1_024
ITERATION_SECONDS = 0.08


class Workload(NamedTuple):
    call: Callable[[], Any]
    repeats: float = 1
    """How many updates one call makes."""
    operations: float = 0
    """Float32 operations in the matrix products of one of them, where they are counted."""

    def measure_seconds(self) -> float:
        """The median, after a call that compiles or warms the caches."""
        jax.block_until_ready(self.call())
        times, deadline = [], time.perf_counter() + ITERATION_SECONDS
        while (start_time := time.perf_counter()) < deadline:
            jax.block_until_ready(self.call())
            times.append(time.perf_counter() - start_time)
        return float(np.median(times)) / self.repeats


def make_matmul_workloads() -> dict[str, Workload]:
    matrix = np.random.default_rng(0).random((1024, 1024), np.float32)
    on_device, multiply = jax.device_put(matrix), jax.jit(jax.numpy.matmul)
    calls = {"NumPy": lambda: matrix @ matrix, "XLA": lambda: multiply(on_device, on_device)}
    return {name: Workload(call, operations=2 * len(matrix) ** 3) for name, call in calls.items()}


def make_steelyard_workloads(depth: int, width: int, batch_size: int) -> dict[str, Workload]:
    import steelyard
    from steelyard.agents import registry
    from steelyard.jax_utils.compilation import MIN_STEPS_TO_OPTIMIZE, jit

    config = steelyard.CN(hidden=(width,) * depth, batch_size=batch_size, updates_per_step=1)
    quiet = {"progress": False, "evaluate": False}
    run = steelyard.train(
        "steelyard/Minecart-v0", agent=config, steps=STORED_STEPS, copies=16, **quiet
    )
    agent, state = registry.build_agent(run.policy.config, run.policy.run_spec), run.state
    parameter_count = sum(
        leaf.size for leaf in jax.tree.leaves(state.online_network) if leaf.ndim > 1
    )
    update, rng = (
        jit(agent.update, MIN_STEPS_TO_OPTIMIZE, donate_argnums=0),
        np.random.default_rng(0),
    )
    keys = list(jax.random.split(jax.random.key(0), 64))

    def call() -> Any:
        nonlocal state
        state, _ = update(state, keys[rng.integers(len(keys))])
        return state

    # Each row goes forward (2 operations a parameter) and backward (4, but 2 in the first layer).
    # A segment's last observation goes forward only, through both networks.
    trunk = state.online_network.head.trunk
    parameter_count -= trunk.gate.kernel.size
    forward = 2 * parameter_count * (batch_size + 2 * batch_size // config.segment)
    backward = (4 * parameter_count - 2 * trunk.layers[0].kernel.size) * batch_size
    return {"Steelyard": Workload(call, agent.update_schedule.updates_per_call, forward + backward)}


def make_peer_workloads(depth: int, width: int, batch_size: int) -> dict[str, Workload]:
    from morl_baselines.multi_policy.envelope.envelope import Envelope
    from morl_baselines.multi_policy.gpi_ls_jax.gpi_ls_jax import GPILS

    env, support = mo_gymnasium.make("minecart-v0"), list(np.eye(3, dtype=np.float32)[:2])
    options = {"net_arch": [width] * depth, "per": True, "log": False, "seed": 0}
    options |= {"buffer_size": 100_000, "learning_starts": STORED_STEPS + 1}

    def make_gpi_ls_workload(updates_per_call: int) -> Workload:
        """One network without dropout, as ours is. It makes two rows of each transition."""
        single = {"num_nets": 1, "drop_rate": 0.0, "batch_size": batch_size // 2}
        agent = GPILS(env, gradient_updates=updates_per_call, **single, **options)
        agent.train_iteration(STORED_STEPS, support[0], support)
        return Workload(lambda: agent.update(support[0]), updates_per_call)

    envelope = Envelope(env, batch_size=batch_size // 4, num_sample_w=4, envelope=False, **options)
    envelope.train(STORED_STEPS)
    return {
        "GPI-LS": make_gpi_ls_workload(1),
        "GPI-LS, 20 to a call": make_gpi_ls_workload(20),
        "Envelope, double-Q targets": Workload(envelope.update),
    }


def main() -> None:
    side, *shapes = sys.argv[1:]
    make_workloads = make_peer_workloads if side == "peer" else make_steelyard_workloads
    groups = {shape: make_workloads(*json.loads(shape)) for shape in shapes}
    if side != "peer":
        groups = {"matrices": make_matmul_workloads(), **groups}
    for _ in sys.stdin:
        timings = {
            group: {
                name: [workload.measure_seconds(), workload.operations]
                for name, workload in workloads.items()
            }
            for group, workloads in groups.items()
        }
        print(json.dumps(timings), flush=True)


if __name__ == "__main__":
    main()
