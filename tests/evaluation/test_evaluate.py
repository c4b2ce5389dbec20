import gymnasium
import numpy as np
import pytest

from steelyard.errors import SteelyardError
from steelyard.evaluation.episode_limit import compute_horizon
from steelyard.evaluation.evaluate import evaluate
from tests.fakes import (
    REWARDS,
    GymnasiumBandit,
    JaxBandit,
    make_gymnasium_factory,
    make_jax_factory,
    make_policy,
    make_unbounded_table,
)

PLAIN = JaxBandit()
NOISY = JaxBandit(time_limit=5, noise=0.1, termination_probability=0.2)
ENDLESS = JaxBandit(time_limit=10**9)
parametrize_runners = pytest.mark.parametrize(
    "make_factory", [make_jax_factory, make_gymnasium_factory]
)


def best_payoffs(weights):
    return REWARDS[(weights @ REWARDS.T).argmax(axis=1)]


@parametrize_runners
def test_the_default_front_of_a_deterministic_env(make_factory):
    env = make_factory(PLAIN)
    front = evaluate(make_policy(env), env, baselines=False)
    np.testing.assert_allclose(front.returns, 1.75 * best_payoffs(front.weights), rtol=1e-6)
    assert (len(front), front.uniform.sum()) == (194, 128)
    assert front.weights[:2].tolist() == [[1, 0], [0, 1]]
    np.testing.assert_allclose(front.totals, 3 * best_payoffs(front.weights), rtol=1e-6)
    assert (front.lengths == 3).all()
    best = front.non_dominated
    assert front.episodes[best].tolist() == [8, 8, 8]
    assert (front.half_widths[best] == 0).all()
    # Screening, measurement and the final stage; a Python environment also repeats an episode.
    assert front.evaluation_steps == 3 * (
        194 + 194 + 3 * 8 + (make_factory is make_gymnasium_factory)
    )
    assert (front.objectives, front.gamma, front.reference) == (JaxBandit.objectives, 0.5, None)


def test_some_weights_are_spread_evenly_whatever_the_units():
    env = make_jax_factory(PLAIN)
    front = evaluate(make_policy(env, scale=[1, 1e6]), env, episodes=1)
    scaled = front.weights[~front.uniform] * [1, 1e6]
    assert np.diff(np.sort(scaled[:, 0] / scaled.sum(axis=1))).max() < 0.06
    assert np.diff(np.sort(front.weights[front.uniform, 0])).max() < 0.03
    assert np.isnan(front.errors[front.episodes == 1]).all()


@parametrize_runners
def test_noisy_returns_match_their_expectation_within_the_stated_errors(make_factory):
    env = make_factory(NOISY)
    front = evaluate(make_policy(env), env, gamma=1, episodes=12, seed=3)
    expected = (0.8 ** np.arange(5)).sum() * best_payoffs(front.weights)
    scores = (front.returns - expected) / front.errors
    assert abs(np.mean(front.returns - expected)) < 0.06
    assert 0.8 < scores.std() < 1.5
    assert (front.episodes >= 12).all()


@parametrize_runners
def test_a_seed_fixes_the_front_and_the_sampler_gives_fresh_episodes(make_factory):
    env = make_factory(NOISY)
    policy = make_policy(env)
    first, again, other = (
        evaluate(policy, env, weights=[[3, 1], {"right": 1}], episodes=5, seed=seed)
        for seed in (1, 1, 2)
    )
    assert first.weights.tolist() == [[0.75, 0.25], [0, 1]]
    assert (first.returns == again.returns).all()
    assert (first.returns != other.returns).all()
    with first.open_sampler(1) as sampler:
        fresh = sampler.run_episodes(first.weights, np.arange(5)).returns
    assert fresh.shape == (2, 5, 2)
    assert (fresh.mean(axis=1) != first.returns).all()


def test_the_default_episodes_fill_a_budget_that_follows_the_run():
    env = make_jax_factory(NOISY)
    for steps, budget in [(7, 20_000), (150_000, 50_000)]:
        front = evaluate(make_policy(env, steps=steps), env, baselines=False)
        assert front.evaluation_steps == pytest.approx(budget, rel=0.15)


def test_an_instance_gives_the_same_front_as_many_copies():
    policy, instance = make_policy(make_gymnasium_factory(NOISY)), GymnasiumBandit(NOISY)
    one, many = (
        evaluate(policy, env, episodes=1) for env in (instance, make_gymnasium_factory(NOISY))
    )
    assert (one.returns == many.returns).all()
    assert instance.steps == one.evaluation_steps


@parametrize_runners
def test_each_episode_has_its_own_memory(make_factory):
    env = make_factory(PLAIN)
    policy = make_policy(env, max_steps=1)
    assert policy.act([0, 0], [0, 1]) == 1
    front = evaluate(policy, env, weights=[0, 1], episodes=100)
    assert front.returns.tolist() == [[0.75, 1]]
    assert policy.act([0, 0], [0, 1]) == 0


def test_masks_are_honoured():
    env = make_gymnasium_factory(PLAIN, masked=True)
    front = evaluate(make_policy(env), env, weights=[1, 0], episodes=1)
    np.testing.assert_allclose(front.returns, [[0.7 + 0.75, 0.7]], rtol=1e-6)


@parametrize_runners
def test_an_endless_episode_is_truncated_and_confirms_nothing(make_factory):
    env = make_factory(ENDLESS)
    with pytest.warns(UserWarning, match="did not end, and were truncated after 14 steps"):
        front = evaluate(make_policy(env), env, weights=[1, 0], budget=3_000)
    assert front.returns[0, 0] == pytest.approx(2, rel=1e-4)
    assert (front.horizon, front.evaluation_steps <= 3_000) == (14, True)
    assert "did not end" in str(front)
    choice = front.pick(at_least={"left": 1})
    assert not choice.confirmed
    assert "TimeLimit" in choice.status


@parametrize_runners
def test_an_episode_that_ends_is_evaluated_to_its_end(make_factory):
    env = make_factory(JaxBandit(time_limit=1_500))
    front = evaluate(make_policy(env), env, weights=[1, 0], episodes=1)
    assert (front.totals.tolist(), front.lengths.tolist()) == ([[1_500, 0]], [1_500])
    assert front.notes == ()


def test_a_long_compiled_episode_is_summed_without_rounding():
    env = make_jax_factory(JaxBandit(time_limit=20_000))
    front = evaluate(make_policy(env), env, weights=[1, 1], episodes=1)
    np.testing.assert_allclose(front.totals, 20_000 * REWARDS[[2]].astype(float), rtol=1e-7)


def test_an_endless_episode_stops_without_a_discount_too():
    env = make_jax_factory(ENDLESS)
    with pytest.warns(UserWarning, match="truncated after 10,000"):
        front = evaluate(make_policy(env), env, gamma=1, weights=[1, 0], episodes=1)
    assert front.returns.tolist() == [[10_000, 0]]
    assert [compute_horizon(gamma) for gamma in (0, 0.99, 0.9999)] == [1, 917, 10_000]


@pytest.mark.parametrize("budget", [700, 1_500, 4_000, 20_000, 70_000])
def test_a_budget_is_kept_by_running_fewer_weights(budget):
    env = make_jax_factory(JaxBandit(time_limit=100, noise=0.1))
    front = evaluate(make_policy(env, steps=10**6), env, budget=budget, baselines=False)
    assert 0.6 * budget <= front.evaluation_steps <= budget
    assert len(front) == min(max(budget // 300, 6), 194)
    assert front.uniform.any()


def test_without_a_budget_every_weight_is_run():
    env = make_jax_factory(JaxBandit(time_limit=500))
    assert evaluate(make_policy(env, steps=7), env).uniform.sum() == 128


def test_listed_weights_share_seeds_and_a_stored_table_applies():
    env = make_jax_factory(NOISY)
    calibration_table = make_unbounded_table(
        np.float32([[1, 0], [0, 1]]), np.float32([[1, 0], [0, 1]])
    )
    weights = [[9, 1], [1, 9], [6, 4]]
    front = evaluate(
        make_policy(env, calibration_table=calibration_table), env, weights=weights, episodes=10
    )
    assert front.episodes.tolist() == [10, 10, 10]
    assert (front.returns[0] == front.returns[2]).all()
    assert front.returns.argmax(axis=1).tolist() == [0, 1, 0]
    assert len(set(front.lengths)) == 1


@pytest.mark.slow
def test_displayed_points_are_unbiased_and_their_intervals_cover_the_truth():
    env = make_jax_factory(JaxBandit(noise=2))
    policy, errors, is_covered = make_policy(env), [], []
    for seed in range(40):
        front = evaluate(policy, env, gamma=1, episodes=2, seed=seed, baselines=False)
        rows = front.non_dominated
        differences = front.returns[rows] - 3 * best_payoffs(front.weights[rows])
        assert len(rows) == 3
        errors.append(differences.mean())
        is_covered.append(abs(differences) <= front.half_widths[rows])
    # One episode's standard deviation is 2.
    assert abs(np.mean(errors)) < 0.1
    assert np.mean(is_covered) > 0.88


def test_an_agent_that_ignores_weights_has_one_point():
    env = make_jax_factory(PLAIN)
    front = evaluate(make_policy(env, conditioned=False), env)
    np.testing.assert_allclose(front.weights, [[0.9, 0.1]], rtol=1e-6)
    assert front.returns.tolist() == [[1.75, 0]]


def test_an_environment_may_offer_a_reference():
    class Known(GymnasiumBandit):
        def pareto_front(self, gamma):
            return (1 + gamma + gamma**2) * REWARDS

    front = evaluate(make_policy(make_gymnasium_factory(PLAIN)), Known(PLAIN), gamma=1, episodes=1)
    assert front.share == pytest.approx(1)


def test_other_spaces_are_refused_naming_both():
    other = GymnasiumBandit(PLAIN)
    other.action_space = gymnasium.spaces.Discrete(2)
    with pytest.raises(SteelyardError) as error:
        evaluate(make_policy(make_gymnasium_factory(PLAIN)), other)
    assert "Discrete(2)" in str(error.value)
    assert "Discrete(3)" in str(error.value)


@pytest.mark.parametrize(("poison", "named"), [("reward", "right"), ("observation", "observation")])
def test_a_nan_from_a_compiled_environment_is_refused(poison, named):
    env = make_jax_factory(JaxBandit(nan_field=poison))
    with pytest.raises(SteelyardError, match=named):
        evaluate(make_policy(env), env, weights=[1, 0], episodes=1)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("gamma", 1.5),
        ("gamma", np.nan),
        ("episodes", 0),
        ("episodes", 2.5),
        ("episodes", 10**12),
        ("seed", -1),
        ("budget", 0),
        ("copies", 0),
        ("weights", []),
        ("weights", [[1, 0], [1]]),
    ],
)
def test_bad_arguments_are_refused(name, value):
    env = make_gymnasium_factory(PLAIN)
    with pytest.raises(SteelyardError, match=f"(?i){name}"):
        evaluate(make_policy(env), env, **{name: value})
