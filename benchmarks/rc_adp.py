"""RC-ADP's quality and speed, as Markdown tables.

    python benchmarks/rc_adp.py PART... [--runs 120] [--seeds 5]

Quality: default, online, paper, layouts, examples, drift, water, horizon.
Speed, for an idle machine: step, scaling (both on one core), wall.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import gymnasium
import jax
import jax.numpy as jnp
import mo_gymnasium
import numpy as np

import steelyard
from steelyard import RCADP
from steelyard.agents.rc_adp.online import RLS_BLOCK_SIZE
from steelyard.envs.landmarks import Landmarks
from steelyard.envs.landmarks_optimum import compute_optimal_scalarized_returns
from steelyard.experiments.jobs import run_jobs
from steelyard.experiments.papers import rc_adp as paper_experiment
from steelyard.experiments.papers.rc_adp import (
    ENV_ID,
    EXAMPLE_WEIGHTS,
    ONLINE_STEPS,
    WEIGHTS,
    format_optimality_table,
    record_trajectory,
)
from steelyard.formatting import format_text_table
from steelyard.nets.readout import RecursiveLeastSquares
from steelyard.nets.reservoir import Reservoir, ReservoirConfig

# Settings were tuned with other weights, on other layouts than these, and with seeds below 100.
FIRST_SEED = 100
LAYOUTS = [
    np.random.default_rng(FIRST_SEED + number).integers(15, 66, (2 + number % 3, 2)).tolist()
    for number in range(6)
]
MAX_RELEASE = 160.0

train = partial(steelyard.train, progress=False, evaluate=False)


def format_table(header, rows):
    return format_text_table([list(map(str, row)) for row in (header, *rows)], markdown=True)


def evaluate_utilities(policy, weights, env=ENV_ID):
    return (weights * paper_experiment.evaluate_undiscounted_returns(policy, weights, env)).sum(1)


def compute_default_optimality(options, env=ENV_ID, landmarks=None, gamma=None):
    landmarks = landmarks or Landmarks()
    weights = np.random.default_rng(120).dirichlet(np.ones(len(landmarks.peaks)), options.runs)
    policies = (
        train(env, agent="rc-adp", gamma=gamma, seed=FIRST_SEED + seed).policy
        for seed in range(options.seeds)
    )
    utility_values = [evaluate_utilities(policy, weights, env) for policy in policies]
    return np.array(utility_values) / compute_optimal_scalarized_returns(landmarks, weights)


def compute_online_optimality(agent, options):
    weights = WEIGHTS[: options.runs]
    utility_values = []
    for seed, row in enumerate(weights, FIRST_SEED):
        policy = train(ENV_ID, agent=agent, steps=ONLINE_STEPS, weights=row, seed=seed).policy
        utility_values.append(evaluate_utilities(policy, row[None])[0])
    return np.array(utility_values) / compute_optimal_scalarized_returns(Landmarks(), weights)


def benchmark_default(options):
    return format_optimality_table({"default": compute_default_optimality(options)})


def benchmark_horizon(options):
    return format_optimality_table(
        {"default, γ = 0.95": compute_default_optimality(options, gamma=0.95)}
    )


def benchmark_online(options):
    return format_optimality_table({"online": compute_online_optimality(RCADP.online(), options)})


def benchmark_paper(options):
    return format_optimality_table({"paper": compute_online_optimality(RCADP.paper(), options)})


def benchmark_layouts(options):
    optimality = {
        f"default, peaks {peaks}": compute_default_optimality(
            options, partial(gymnasium.make, ENV_ID, peaks=peaks), Landmarks(peaks=peaks)
        )
        for peaks in LAYOUTS
    }
    return format_optimality_table(
        optimality | {"all layouts": np.array(list(optimality.values()))}
    )


def benchmark_examples(options):
    rows = []
    default_policy = train(ENV_ID, agent="rc-adp", seed=FIRST_SEED).policy
    for weights in EXAMPLE_WEIGHTS:
        online_run = train(
            ENV_ID, agent=RCADP.online(), steps=ONLINE_STEPS, weights=weights, seed=FIRST_SEED
        )
        ends = [
            record_trajectory(policy, weights)[-10:].mean(0).round(1)
            for policy in (online_run.policy, default_policy)
        ]
        rows.append([weights, *ends])
    return format_table(["Weights", "Online: mean of the last 10 positions", "Default"], rows)


def benchmark_drift(options, degrees=0.5, before=80, after=120):
    """Compare the policies after `before` and `before + after` episodes, on the final peaks."""
    optimality = []
    make_drifting_env = partial(gymnasium.make, ENV_ID, drift=degrees)
    landmarks = Landmarks(drift=degrees)
    weights = WEIGHTS[: options.seeds]
    for seed, row in enumerate(weights, FIRST_SEED):
        policies = {}

        def save_policies(progress, policies=policies, end_steps=[]):  # noqa: B006
            end_steps.extend(progress.episodes.step)
            for count in (before, before + after):
                if len(end_steps) >= count and count not in policies:
                    policies[count] = progress.policy
            return len(policies) == 2

        steps = 2 * (before + after) * landmarks.time_limit
        train(
            make_drifting_env,
            agent=RCADP.online(),
            steps=steps,
            weights=row,
            seed=seed,
            callback=save_policies,
        )
        peaks = np.asarray(landmarks.get_peak_positions(before + after)).tolist()
        make_drifted_env = partial(gymnasium.make, ENV_ID, peaks=peaks)
        optimality.append(
            [
                evaluate_utilities(policy, row[None], make_drifted_env)[0]
                for policy in policies.values()
            ]
        )
    frozen, learning = np.array(optimality).T / compute_optimal_scalarized_returns(
        landmarks, weights, episode=before + after
    )
    return format_optimality_table({"frozen copy": frozen, "online": learning})


def make_bounded_dam():
    actions = gymnasium.spaces.Box(0, MAX_RELEASE, (1,))
    dam = mo_gymnasium.make("water-reservoir-v0")
    return gymnasium.wrappers.TransformAction(dam, lambda release: release, actions)


def compute_optimal_dam_costs(weights, gamma):
    """Backward induction over the 100 steps, on a grid of half units of water."""
    levels = np.arange(0, 220, 0.5)
    inflows = np.arange(-10, 90.5, 0.5)
    probabilities = np.exp(-(((inflows - 40) / 10) ** 2) / 2)
    probabilities /= probabilities.sum()
    level, retained = levels[:, None], levels[levels <= 100]
    release = level - retained
    deficit = np.where((release >= 0) & (release <= MAX_RELEASE), np.maximum(50 - release, 0), 1e9)
    next_levels = np.maximum(retained[:, None] + inflows, 0)
    costs = []
    for flood_weight, deficit_weight in weights:
        cost = np.zeros_like(levels)
        for _ in range(100):
            future_cost = flood_weight * np.maximum(next_levels - 50, 0) + gamma * np.interp(
                next_levels, levels, cost
            )
            cost = (deficit_weight * deficit + future_cost @ probabilities).min(1)
        costs.append(np.interp(make_bounded_dam().unwrapped.s_init, levels, cost).mean())
    return np.array(costs)


def benchmark_water(options, gamma=0.9):
    weights = np.array([[weight, 1 - weight] for weight in (0.1, 0.3, 0.5, 0.7, 0.9)])
    optimal_costs = compute_optimal_dam_costs(weights, gamma)
    rows = []
    for seed in range(FIRST_SEED, FIRST_SEED + options.seeds):
        policy = train(make_bounded_dam, agent="rc-adp", gamma=gamma, seed=seed).policy
        front = steelyard.evaluate(
            policy, make_bounded_dam, episodes=options.episodes, weights=weights
        )
        costs = -(weights * front.returns).sum(1)
        error = np.linalg.norm((weights * front.errors).sum(1)) / optimal_costs.sum()
        overall = f"{costs.sum() / optimal_costs.sum():.3f} ± {error:.3f}"
        rows.append([seed, overall, *(f"{ratio:.3f}" for ratio in costs / optimal_costs)])
    return format_table(
        ["Seed", "Cost over the optimum", *(f"w₁ = {w:g}" for w in weights[:, 0])], rows
    )


def measure_min_seconds(call, repeats=3):
    call()
    seconds = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start_time)
    return min(seconds)


@jax.jit
def learn_sequence(reservoir, readout, inputs, targets):
    def learn(carry, row):
        state = reservoir(carry[0], row[0])
        return (state, carry[1].update(state, row[1])), None

    def learn_block(carry, rows):
        state, readout = jax.lax.scan(learn, carry, rows)[0]
        return (state, readout.apply_pending_updates(0.999)), None

    blocks = [rows.reshape(-1, RLS_BLOCK_SIZE, rows.shape[1]) for rows in (inputs, targets)]
    return jax.lax.scan(learn_block, (jnp.zeros(reservoir.size), readout), blocks)[0][1].params


def time_reservoir_step(size, steps):
    inputs, targets = np.random.default_rng(0).normal(size=(2, steps, 3)).astype(np.float32)
    reservoir = jax.jit(partial(Reservoir, 3, ReservoirConfig(size=size)))(jax.random.key(0))
    readout = RecursiveLeastSquares.create(size, 3, 10.0, RLS_BLOCK_SIZE)
    call = partial(learn_sequence, reservoir, readout, inputs, targets)
    return measure_min_seconds(lambda: call().block_until_ready()) / steps


def time_agent_step(size, steps):
    """All of an online step inside `train`: actor, critic, model, environment and logging."""
    agent = RCADP.online(size=size)
    seconds = [train(ENV_ID, agent=agent, steps=steps, weights=[1, 1, 1]).seconds for _ in range(3)]
    return min(seconds) / steps


def benchmark_step(options, size=500, steps=100 * RLS_BLOCK_SIZE):
    from reservoirpy.nodes import RLS
    from reservoirpy.nodes import Reservoir as PeerReservoir

    inputs, targets = np.random.default_rng(0).normal(size=(2, steps // 4, 3))
    peer = PeerReservoir(size, sr=0.65, rc_connectivity=0.3, seed=0) >> RLS(10.0, forgetting=0.999)
    peer_seconds = measure_min_seconds(partial(peer.partial_fit, inputs, targets)) / len(inputs)
    timings = {
        "ReservoirPy, Reservoir >> RLS": peer_seconds,
        "Steelyard, reservoir and RLS": time_reservoir_step(size, steps),
        "Steelyard, a whole online step in `train`": time_agent_step(size, 2 * steps),
    }
    rows = [
        [name, f"{1e6 * cost:.0f}", f"{peer_seconds / cost:.1f}"] for name, cost in timings.items()
    ]
    return format_table([f"Learning step, N = {size}", "µs", "Times faster"], rows)


def benchmark_scaling(options):
    rows = []
    for size in options.sizes:
        steps = RLS_BLOCK_SIZE * max(8, 100_000 // size)
        step_seconds = [cost(size, steps) for cost in (time_reservoir_step, time_agent_step)]
        cells = [f"{1e6 * cost:.0f} ({1e9 * cost / size**2:.2f})" for cost in step_seconds]
        rows.append([size, *cells])
    return format_table(["N", "Reservoir and RLS: µs (ns over N²)", "Whole online step"], rows)


def benchmark_wall(options):
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    script = f"import steelyard; steelyard.train({ENV_ID!r}, agent='rc-adp', progress=False)"
    start_time = time.perf_counter()
    subprocess.run([sys.executable, "-c", script], check=True)
    split_time = time.perf_counter()
    jobs = paper_experiment.make_fixed_weight_jobs(
        "online", RCADP.online(), WEIGHTS[: options.runs]
    )
    with tempfile.TemporaryDirectory() as out:
        assert not any(result.error for result in run_jobs(jobs, out))
    rows = [
        ["The default, from import to its whole front", f"{split_time - start_time:.1f}"],
        [f"{options.runs} online runs, evaluated", f"{time.perf_counter() - split_time:.1f}"],
    ]
    return format_table(["Cold cache", "Seconds"], rows)


BENCHMARKS = (
    benchmark_default,
    benchmark_online,
    benchmark_paper,
    benchmark_layouts,
    benchmark_examples,
    benchmark_drift,
    benchmark_water,
    benchmark_horizon,
    benchmark_step,
    benchmark_scaling,
    benchmark_wall,
)

if __name__ == "__main__":
    parts = {part.__name__.removeprefix("benchmark_"): part for part in BENCHMARKS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument(
        "--runs", type=int, default=len(WEIGHTS), help="the number of weight vectors"
    )
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--episodes", type=int, default=400, help="for each weight, in water")
    parser.add_argument("--sizes", type=int, nargs="+", default=[500, 1000, 2000, 3500, 5000])
    options = parser.parse_args()
    for name in options.parts:
        print(f"{parts[name](options)}\n", flush=True)
