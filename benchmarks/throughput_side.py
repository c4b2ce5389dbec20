"""Either side of throughput.py, which starts it in that side's own interpreter.

Each input line requests one training run, whose steady rate is printed as JSON.
"""

import json
import sys
import time
from importlib.metadata import version

import gymnasium
import numpy as np

ENV_COUNT = 32
ROLLOUT_LENGTH = 184
"""With `ENV_COUNT`, Steelyard's default for 2,000,000 steps."""
BATCH_SIZE = ENV_COUNT * ROLLOUT_LENGTH
EPOCHS = 2
MINIBATCH_COUNT = 8
HIDDEN_SIZES = (64, 64)
GAMMA = 0.99
WARMUP_FRACTION = 0.1
"""The steady rate excludes this fraction of the steps, which contains the compilation."""


class CartPoleRewardWrapper(gymnasium.Wrapper):
    """The objectives are survival, and the cart's distance from the centre."""

    def step(self, action):
        observation, reward, *status = self.env.step(action)
        return observation, np.array([reward, -abs(observation[0])]), *status


def make_cart_pole():
    return CartPoleRewardWrapper(gymnasium.make("CartPole-v1"))


def make_warehouse():
    from operations_tasks import Warehouse

    return Warehouse()


ENVS = {
    "CartPole": (make_cart_pole, np.array([0.5, 0.5])),
    "Warehouse": (make_warehouse, np.array([0.001, 0.007, 0.07])),
}
"""Each one's factory, and the weights that scalarize its reward for Stable-Baselines3."""


def train_steelyard(request, record_step):
    import steelyard

    config = steelyard.PPO(
        hidden=HIDDEN_SIZES,
        rollout_length=ROLLOUT_LENGTH,
        epochs=EPOCHS,
        minibatch_count=MINIBATCH_COUNT,
    )
    steelyard.train(
        ENVS[request["env"]][0],
        agent=config,
        steps=request["iterations"] * BATCH_SIZE,
        gamma=GAMMA,
        copies=ENV_COUNT,
        callback=lambda progress: record_step(progress.step),
        progress=False,
        evaluate=False,
        **request["options"],
    )


def train_stable_baselines(request, record_step):
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

    make_env, weights = ENVS[request["env"]]
    factories = [lambda: gymnasium.wrappers.TransformReward(make_env(), weights.dot)] * ENV_COUNT
    torch.set_num_threads(request["options"]["threads"])
    # With any other start method, each of the workers would import torch.
    use_subprocesses = request["options"]["vector_env"] == "SubprocVecEnv"
    env = SubprocVecEnv(factories, "fork") if use_subprocesses else DummyVecEnv(factories)
    model = PPO(
        "MlpPolicy",
        env,
        n_steps=ROLLOUT_LENGTH,
        batch_size=BATCH_SIZE // MINIBATCH_COUNT,
        n_epochs=EPOCHS,
        gamma=GAMMA,
        policy_kwargs={"net_arch": {"pi": list(HIDDEN_SIZES), "vf": list(HIDDEN_SIZES)}},
        seed=0,
    )
    for _ in range(request["iterations"]):
        model.learn(BATCH_SIZE, reset_num_timesteps=False)
        record_step(model.num_timesteps)
    env.close()


TRAINERS = {"steelyard": train_steelyard, "stable-baselines3": train_stable_baselines}


def measure_training(request):
    samples = []
    TRAINERS[request["package"]](request, lambda step: samples.append((step, time.perf_counter())))
    last_step, last_time = samples[-1]
    first_step, first_time = next(row for row in samples if row[0] >= WARMUP_FRACTION * last_step)
    return {
        "steps": last_step,
        "steps_per_second": (last_step - first_step) / (last_time - first_time),
        "version": version(request["package"]),
    }


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(measure_training(json.loads(line))), flush=True)
