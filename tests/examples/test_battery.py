import numpy as np

from examples.battery import MODES, HomeBattery, self_consumption_rule


def run_episode(select_mode, seed=0):
    env = HomeBattery()
    observation, _ = env.reset(seed=seed)
    total, truncated = 0.0, False
    while not truncated:
        observation, reward, _, truncated, _ = env.step(MODES.index(select_mode(observation)))
        assert env.observation_space.contains(observation)
        total += reward
    return total


def select_solar_mode(observation):
    return MODES[self_consumption_rule(observation)]


def select_night_charging_mode(observation):
    return "charge_from_grid" if observation["hour"] < 6 else select_solar_mode(observation)


def test_resting_neither_saves_nor_wears():
    assert not run_episode(lambda _: "rest").any()


def test_night_power_saves_money_at_the_price_of_carbon_and_wear():
    solar, night = (
        np.mean([run_episode(policy, seed) for seed in range(6)], axis=0)
        for policy in (select_solar_mode, select_night_charging_mode)
    )
    assert np.sign(solar).tolist() == [1, 1, -1]
    assert np.sign(night - solar).tolist() == [1, -1, -1]


def test_the_reward_is_the_difference_between_two_houses_readings():
    houses = HomeBattery(), HomeBattery()
    for house in houses:
        house.reset(seed=0)
    for mode in np.random.default_rng(0).integers(len(MODES), size=48):
        _, reward, *_, info = houses[0].step(mode)
        *_, resting_info = houses[1].step(MODES.index("rest"))
        np.testing.assert_allclose(reward, [resting_info[key] - info[key] for key in info])
