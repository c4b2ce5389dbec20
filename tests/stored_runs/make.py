"""Write each missing fixture of the current format: python -m tests.stored_runs.make [DIR]

Later versions must open these directories, so they are never written again within a format.
"""

import contextlib
import json
import sys
from pathlib import Path

import gymnasium
import numpy as np

import steelyard
from steelyard.agents import registry
from steelyard.storage.serialization import FORMAT_VERSION
from tests.stored_runs.environments import ImageEnv

FIXTURE_DIRECTORY = Path(__file__).parent
SEA, LANDMARKS = "steelyard/DeepSeaTreasure-v0", "steelyard/Landmarks-v0"
SMALL_NETWORK = {"hidden": (8,), "periods": (), "capacity": 64, "batch_size": 8, "diverse": False}
LEARNER_FILE = "learner.safetensors"
COMPARISON_SETTINGS = {
    "envs": SEA,
    "agents": {"small": steelyard.CN(**SMALL_NETWORK)},
    "seeds": 1,
    "steps": 300,
    "curve_points": 2,
    "jobs": 1,
}


def get_tiny_settings(agent):
    """Arguments for `train`."""
    discrete = registry.get_config_class(agent).action_type == "discrete"
    options = dict(SMALL_NETWORK)
    if agent == "rc-adp":
        options = {"size": 8, "capacity": 64, "anchors": 3, "refit_steps": 50}
    elif agent == "ppo":
        options = {"hidden": (8,), "periods": (), "rollout_length": 16}
    elif agent == "mn":
        options["stored_policies"] = 2
    return {
        "env": SEA if discrete else LANDMARKS,
        "agent": agent,
        "steps": 300,
        "copies": 1,
        "evaluate": False,
        "progress": False,
        **options,
    }


def get_run_settings():
    """Arguments for `train` by fixture name: one for each agent, then the other stored kinds."""
    cn = get_tiny_settings("cn")
    common = {"steps": 300, "copies": 1, "evaluate": False, "progress": False}
    paper = steelyard.CN.paper(hidden=(4,), capacity=64, batch_size=4, image_size=24)
    memory = {"memory": True, "memory_size": 8}
    evaluated = {"steps": 12_000, "gamma": 0.9, "evaluate": True, "report": False}
    return {name: get_tiny_settings(name) for name in registry.AGENT_NAMES} | {
        "cn-calibrated-diverse": cn | evaluated | {"diverse": True, "capacity": 256},
        "cn-memory-csv-schedule": cn | memory | {"weights": "schedule.csv"},
        "cn-images-sparse-schedule": cn
        | {"env": ImageEnv, "image_size": 24, "weights": "sparse:100"},
        "cn-paper-images": common | {"env": ImageEnv, "agent": paper},
        "rc-adp-online": common | {"env": LANDMARKS, "agent": steelyard.RCADP.online(size=8)},
        "rc-adp-paper": common | {"env": LANDMARKS, "agent": steelyard.RCADP.paper(size=8)},
    }


def compute_actions(policy, observations, weights):
    policy.reset()
    pairs = zip(np.float32(observations), weights, strict=True)
    return [np.asarray(policy.act(*pair)).tolist() for pair in pairs]


def write_expected(policy, directory, **others):
    """Record the policy's actions for 16 random inputs."""
    rng = np.random.default_rng(0)
    upper_bound = (
        256 if policy.run_spec.has_image_observations else 10 if policy.run_spec.is_discrete else 80
    )
    shape = policy.spaces.observation_space.shape
    observations = rng.integers(upper_bound, size=(16, *shape)).tolist()
    weights = rng.integers(1, 10, size=(16, len(policy.objectives))).tolist()
    expected = {"observations": observations, "weights": weights, **others}
    expected["actions"] = compute_actions(policy, observations, weights)
    (directory / "expected.json").write_text(json.dumps(expected) + "\n")


def write_run(settings, directory):
    with contextlib.chdir(directory.parent):
        schedule = Path("schedule.csv")
        schedule.write_text("step,treasure,time\n0,1,0\n100,1,3\n200,0.25,1\n")
        run = steelyard.train(**settings, out=directory)
        schedule.unlink()
    front = {"front_returns": run.front.returns.tolist()} if run.front else {}
    write_expected(run.policy, directory, **front)


def write_learner(directory):
    """Saved between `act` and `observe`, with transitions that are not yet in the replay."""
    env = gymnasium.make(SEA)
    learner = steelyard.Learner(env, **SMALL_NETWORK, warmup_steps=50)
    observation, _ = env.reset(seed=0)
    while learner.steps < 300 or observation.sum() < 2:
        observation, reward, terminated, truncated, _ = env.step(learner.act(observation, [1, 1]))
        learner.observe(observation, reward, terminated, truncated)
        if terminated or truncated:
            observation, _ = env.reset()
    learner.act(observation, [1, 1])
    directory.mkdir()
    learner.save(directory / LEARNER_FILE)
    write_expected(learner.policy, directory, steps=learner.steps)


def write_comparison(directory):
    comparison = steelyard.compare(**COMPARISON_SETTINGS, out=directory)
    (directory / "report.html").unlink()
    [run_directory] = directory.glob("*/*/seed-*")
    utility = float(comparison.estimate(SEA, "small").value)
    write_expected(steelyard.load(run_directory), directory, delivered_utility=utility)


def write_missing_fixtures(parent):
    for name, settings in get_run_settings().items():
        if not (directory := parent / f"format-{FORMAT_VERSION}-{name}").exists():
            write_run(settings, directory)
    for name, write in {"learner": write_learner, "comparison": write_comparison}.items():
        if not (directory := parent / f"{name}-format-{FORMAT_VERSION}").exists():
            write(directory)
    for lock_path in parent.rglob(".lock"):
        lock_path.unlink()


if __name__ == "__main__":
    write_missing_fixtures(Path(sys.argv[1]).absolute() if sys.argv[1:] else FIXTURE_DIRECTORY)
