import json
from importlib.resources import files

import gymnasium
import jax
import mo_gymnasium
import numpy as np
import pytest

from steelyard.envs.minecart import ACCELERATE, Minecart, MinecartState

PLANS = json.loads(files("steelyard.envs").joinpath("minecart_plans.json").read_text())


def compute_discounted_return(env, actions):
    env.reset(seed=0)
    total = 0.0
    for step, action in enumerate(actions):
        _, reward, terminated, _, _ = env.step(action)
        assert terminated == (step == len(actions) - 1)
        total += 0.98**step * reward
    return total


def test_random_actions_match_mo_gymnasium_step_by_step(monkeypatch):
    # MO-Gymnasium's rounding can leave a cart 1e-17 short of a wall, where it does not slide.
    monkeypatch.setattr(
        "mo_gymnasium.envs.minecart.minecart.clip",
        lambda x, low, high: low if x < low + 1e-12 else high if x > high - 1e-12 else x,
    )
    env = gymnasium.make("steelyard/MinecartDeterministic-v0")
    reference_env = mo_gymnasium.make("minecart-deterministic-v0")
    rng = np.random.default_rng(0)
    slide_count = sales = 0
    for episode in range(30):
        observation = env.reset()[0]
        np.testing.assert_allclose(observation, reference_env.reset()[0], atol=1e-6)
        # Most of a plan comes first, so that the cart often carries ore.
        prefix = PLANS[episode % len(PLANS)]["actions"][: -1 - episode // 5]
        for action in [*prefix, *rng.choice(6, 60, p=[0.2, 0.15, 0.15, 0.3, 0.1, 0.1])]:
            previous_observation = observation
            observation, reward, *flags, _ = env.step(action)
            expected, expected_reward, *expected_flags, _ = reference_env.step(action)
            # Exactly on the base's edge, rounding decides whether the cart has left it.
            if abs(np.hypot(*expected[:2]) - 0.15) < 1e-6:
                break
            np.testing.assert_allclose(observation, expected, atol=1e-4)
            np.testing.assert_allclose(reward, expected_reward, atol=1e-5)
            assert flags == expected_flags
            slide_count += action == ACCELERATE and not np.allclose(
                previous_observation[3:5], observation[3:5]
            )
            sales += reward[:2].any()
            if any(flags):
                break
    assert slide_count > 20 and sales > 3


def test_the_best_known_plans_give_their_listed_returns():
    env = gymnasium.make("steelyard/MinecartDeterministic-v0")
    for plan in PLANS:
        actual = compute_discounted_return(env, plan["actions"])
        np.testing.assert_allclose(actual, plan["return_without_noise"], atol=1e-5)


def test_noisy_ore_has_the_listed_mean_and_follows_the_seed():
    env = gymnasium.make("steelyard/Minecart-v0")
    plan = PLANS[1]

    def get_sold_ore(seed):
        env.reset(seed=seed)
        return [env.step(action)[1] for action in plan["actions"]][-1][:2]

    sales = np.array([get_sold_ore(seed) for seed in range(150)])
    mean = sales.mean(axis=0) * 0.98 ** (len(plan["actions"]) - 1)
    np.testing.assert_allclose(mean, plan["mean_return_with_noise"][:2], atol=0.015)
    assert sales.sum(axis=1).max() <= 1.5 + 1e-6
    assert sales[:, 0].std() > 0.03
    np.testing.assert_array_equal(get_sold_ore(3), sales[3])


def test_images_show_changes_smaller_than_a_pixel():
    # A stationary cart; then moved by 0.1 pixel, rotated by 10°, and with a little of each ore.
    states = MinecartState(
        position=np.float32([[0.4, 0.4], [0.403, 0.4], [0.4, 0.4], [0.4, 0.4], [0.4, 0.4]]),
        speed=np.zeros(5, np.float32),
        heading=np.int32([45, 45, 55, 45, 45]),
        cargo=np.float32([[0, 0], [0, 0], [0, 0], [0.05, 0], [0, 0.05]]),
        departed=np.ones(5, bool),
    )
    env = Minecart(noise=False, pixels=True)
    observe_idle_step = jax.jit(jax.vmap(lambda state: env.step(state, 5, None).observation))
    images = np.asarray(observe_idle_step(states))
    assert env.observation_space.contains(images[0])
    differences = np.abs(images[:, None].astype(int) - images).max(axis=(2, 3, 4))
    assert differences[np.triu_indices(5, 1)].min() >= 8

    rendered = env.render(MinecartState(*[field[0] for field in states]))
    downsampled = rendered.reshape(48, 10, 48, 10, 3).mean(axis=(1, 3))
    assert np.abs(downsampled - images[0]).mean() == pytest.approx(0, abs=0.5)
