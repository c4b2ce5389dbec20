"""One timed run of either side of peers.py, which starts it in that side's own interpreter.

Both sides are evaluated by `CurveRecorder`, through their own `act`; that time is excluded.
"""

import json
import random
import time
from collections.abc import Callable
from importlib import import_module
from importlib.metadata import version
from typing import Any

import gymnasium
import mo_gymnasium
import numpy as np

PolicyFn = Callable[[Any, np.ndarray], Any]
NEGLIGIBLE_DISCOUNT = 1e-3


class CurveRecorder:
    """Collects a learning curve of delivered and expected utility."""

    def __init__(self, request: dict[str, Any]) -> None:
        self.request = request
        self.points: list[dict[str, float]] = []
        self._excluded_seconds = 0.0

    def get_seconds(self) -> float:
        """Since just before this process was started, less the time spent scoring."""
        return time.time() - self.request["start_time"] - self._excluded_seconds

    def record_point(self, act: PolicyFn, steps: int, auxiliary_steps: int) -> None:
        """`auxiliary_steps` are those that the learner spent on evaluations of its own."""
        seconds, rng_state = self.get_seconds(), np.random.get_state()
        weights = np.array(self.request["weights"], np.float32)
        with mo_gymnasium.make(self.request["env"]) as env:
            returns = [self._run_episode(env, act, w, i) for i, w in enumerate(weights)]
        utilities = weights @ np.transpose(returns)
        self.points.append(
            {
                "steps": steps,
                "auxiliary_steps": auxiliary_steps,
                "seconds": seconds,
                "delivered": float(utilities.diagonal().mean()),
                "expected": float(utilities.max(axis=1).mean()),
            }
        )
        np.random.set_state(rng_state)
        self._excluded_seconds += self.get_seconds() - seconds

    def _run_episode(
        self, env: gymnasium.Env, act: PolicyFn, weights: np.ndarray, episode: int
    ) -> np.ndarray:
        seed = 1_000_000 + episode
        np.random.seed(seed)  # Minecart samples its ore from the global generator.
        observation, _ = env.reset(seed=seed)
        total, discount, done = np.zeros(len(weights)), 1.0, False
        # A poor policy revisits states, and calling it is slow.
        action_cache: dict[bytes, Any] = {}
        while not done and discount > NEGLIGIBLE_DISCOUNT:
            if (key := observation.tobytes()) not in action_cache:
                action_cache[key] = act(observation, weights)
            observation, reward, terminated, truncated, _ = env.step(action_cache[key])
            total += discount * np.asarray(reward)
            discount *= self.request["gamma"]
            done = terminated or truncated
        return total


class StepHookWrapper(gymnasium.Wrapper):
    """Counts steps and calls `before_step`, since the peer's loops have no callback."""

    def __init__(
        self, env_id: str, seed: int, before_step: Callable[[], None] = lambda: None
    ) -> None:
        super().__init__(mo_gymnasium.make(env_id))
        self.steps, self._before_step = 0, before_step
        self.reset(seed=seed)
        self.action_space.seed(seed)

    def step(self, action: Any) -> Any:
        self._before_step()
        self.steps += 1
        return self.env.step(action)


class TimeCapReached(Exception):
    pass


def run_steelyard(request: dict[str, Any], recorder: CurveRecorder) -> str:
    """Default training and calibration. Like the peer, it does not measure a front of its own."""
    import steelyard
    from steelyard.envs.factory import EnvFactory
    from steelyard.evaluation.calibration import calibrate
    from steelyard.evaluation.evaluator import Evaluator

    settings = {name: request[name] for name in ("steps", "gamma", "seed")}
    run = steelyard.train(request["env"], **settings, progress=False, evaluate=False)
    with Evaluator(run.policy, EnvFactory(request["env"]), request["seed"]) as evaluator:
        policy = calibrate(evaluator, run.steps)
    recorder.record_point(policy.act, run.steps, evaluator.steps)
    return "finished"


def run_peer(request: dict[str, Any], recorder: CurveRecorder) -> str:
    import torch

    seed, steps = request["seed"], request["steps"]
    for set_seed in (random.seed, np.random.seed, torch.manual_seed):
        set_seed(seed)

    def record_point() -> None:
        recorder.record_point(agent.eval, env.steps, eval_env.steps)

    def before_step() -> None:
        if recorder.get_seconds() > request["cap"]:
            raise TimeCapReached
        if env.steps in request["evaluation_steps"]:
            record_point()

    env, eval_env = (
        StepHookWrapper(request["env"], seed, before_step),
        StepHookWrapper(request["env"], seed + 1),
    )
    module, name = request["agent"].split(":")
    agent_class = getattr(import_module(f"morl_baselines.multi_policy.{module}"), name)
    agent = agent_class(env, gamma=request["gamma"], seed=seed, log=False, **request["options"])
    unused_reference = np.zeros(len(request["weights"][0]))
    try:
        agent.train(steps, eval_env=eval_env, ref_point=unused_reference, **request["training"])
        stop_reason = "finished" if env.steps >= steps else "stopped itself"
    except TimeCapReached:
        stop_reason = f"capped at {request['cap']:g} s"
    record_point()
    return stop_reason


def main() -> None:
    request = json.loads(input())
    recorder = CurveRecorder(request)
    package = "morl-baselines" if "agent" in request else "steelyard"
    stop_reason = (run_peer if "agent" in request else run_steelyard)(request, recorder)
    result = {"points": recorder.points, "ending": stop_reason, "version": version(package)}
    print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
