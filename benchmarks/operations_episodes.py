"""Runs Gymnasium episodes in lockstep, so that a controller can act on all of them at once."""

import numpy as np


def run_episodes(env_class, act, seeds):
    """Return the totals of one episode for each seed; `act` receives the observations of all."""
    envs = [env_class() for _ in seeds.flat]
    observations = [
        env.reset(seed=int(seed))[0] for env, seed in zip(envs, seeds.flat, strict=True)
    ]
    totals = np.zeros((len(envs), len(env_class.objectives)))
    running = dict(enumerate(envs))
    while running:
        actions = act(observations)
        for index, env in list(running.items()):
            observations[index], reward, terminated, truncated, _ = env.step(actions[index])
            totals[index] += reward
            if terminated or truncated:
                running.pop(index).close()
    return totals.reshape(*seeds.shape, -1)
