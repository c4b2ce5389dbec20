import re
from dataclasses import dataclass
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from steelyard.envs.compiled import Outcome
from steelyard.errors import SteelyardError
from steelyard.preferences.parsing import make_schedule
from steelyard.training import chunk_length, memory_check
from tests.fakes import (
    ACT,
    OBSERVE,
    RETURN_SCALE,
    UPDATE,
    GymnasiumBandit,
    JaxBandit,
    assert_extras_match,
    assert_same_arrays,
    get_transitions,
    make_gymnasium_factory,
    make_jax_factory,
    make_trainer,
    run_to_completion,
)

BANDIT = JaxBandit(time_limit=5, noise=0.1, termination_probability=0.2)
STEPS = 602  # The last vector step includes two of the four environments.
parametrize_runners = pytest.mark.parametrize(
    "make_factory", [make_jax_factory, make_gymnasium_factory]
)


@pytest.fixture(scope="module", params=[make_jax_factory, make_gymnasium_factory])
def run(request):
    env = request.param(BANDIT)
    trainer = make_trainer(env, STEPS)
    episodes = run_to_completion(trainer)
    return SimpleNamespace(
        env=env, trainer=trainer, episodes=episodes, transitions=get_transitions(trainer.state)
    )


def test_the_agent_is_called_in_the_documented_order(run):
    state = run.trainer.state
    assert state.calls[:10].tolist() == [ACT, OBSERVE, ACT, UPDATE, OBSERVE] * 2
    assert run.trainer.step == STEPS
    assert state.transition_count == 150
    assert state.call_count == 151 + 150 + (75 + 1)


def test_the_observation_from_before_a_reset_is_the_one_observed(run):
    transitions = run.transitions
    episode_step = transitions.inputs.observation[..., 0]
    is_done = transitions.terminated | transitions.truncated
    np.testing.assert_array_equal(transitions.next_observation[..., 0], episode_step + 1)
    np.testing.assert_array_equal(
        transitions.truncated, (episode_step == 4) & ~transitions.terminated
    )
    np.testing.assert_array_equal(transitions.inputs.is_first, episode_step == 0)
    np.testing.assert_array_equal(transitions.inputs.is_first[1:], is_done[:-1])
    is_continued = ~is_done[:-1]
    assert (
        transitions.inputs.observation[1:][is_continued]
        == transitions.next_observation[:-1][is_continued]
    ).all()
    assert transitions.terminated.any()
    starts = transitions.inputs.observation[episode_step == 0, 1]
    assert len(set(starts)) == len(starts)


def test_logged_episodes_match_a_naive_computation(run):
    transitions, rows = run.transitions, []
    for vector_step, env_index in zip(
        *np.nonzero(transitions.terminated | transitions.truncated), strict=True
    ):
        length = int(transitions.next_observation[vector_step, env_index, 0])
        span = slice(vector_step + 1 - length, vector_step + 1), env_index
        assert (
            transitions.inputs.weights[span] == transitions.inputs.weights[vector_step, env_index]
        ).all()
        returns = 0.5 ** np.arange(length) @ transitions.reward[span]
        rows.append(
            [
                4 * vector_step + env_index + 1,
                length,
                *transitions.inputs.weights[span][0],
                *returns,
                *transitions.reward[span].sum(axis=0),
            ]
        )
    logged = np.column_stack(run.episodes)
    np.testing.assert_allclose(logged[logged[:, 0] <= 600], rows, atol=1e-6)
    assert run.episodes.step.max() <= STEPS


def test_random_weights_are_converted_from_scaled_units(run):
    is_first = run.transitions.inputs.is_first.ravel()
    schedule = make_schedule(None, BANDIT.objectives, 0)
    index = np.flatnonzero(is_first) if schedule.index_unit == "step" else np.arange(is_first.sum())
    expected = schedule.get_weights(index) / RETURN_SCALE
    actual = run.transitions.inputs.weights.reshape(-1, 2)[is_first]
    np.testing.assert_allclose(actual, expected / expected.sum(1, keepdims=True), atol=1e-6)


def test_a_step_schedule_is_read_when_an_episode_starts(run):
    trainer = make_trainer(run.env, STEPS, weights=lambda step: [step, 1000 - step])
    run_to_completion(trainer)
    inputs = get_transitions(trainer.state).inputs
    start_steps = 4 * (np.arange(150)[:, None] - inputs.observation[..., 0])
    np.testing.assert_allclose(inputs.weights[..., 0], start_steps / 1000, atol=1e-6)


def test_an_episode_schedule_counts_the_episodes_started(run):
    trainer = make_trainer(run.env, STEPS, weights="regular:7")
    run_to_completion(trainer)
    inputs = get_transitions(trainer.state).inputs
    actual = inputs.weights[inputs.is_first]
    expected = make_schedule("regular:7", BANDIT.objectives, 0).get_weights(np.arange(len(actual)))
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_results_and_report_points_ignore_chunk_boundaries(run, monkeypatch):
    monkeypatch.setattr(chunk_length, "_TARGET_CHUNK_SECONDS", 0)
    reports = []
    with make_trainer(run.env, STEPS) as trainer:
        while not trainer.is_finished:
            trainer.advance()
            reports += [trainer.step] * trainer.is_at_report_point
    assert reports == [252, 500, STEPS]
    assert_same_arrays(trainer.get_checkpoint_arrays(), run.trainer.get_checkpoint_arrays())


@pytest.mark.slow
def test_many_environments_have_long_chunks_whose_boundaries_do_not_matter(monkeypatch):
    def train(target_seconds):
        monkeypatch.setattr(chunk_length, "_TARGET_CHUNK_SECONDS", target_seconds)
        env, chunk_count = make_jax_factory(BANDIT), 0
        with make_trainer(env, 200 * 4096, num_envs=4096, capacity=200) as trainer:
            while not trainer.is_finished:
                trainer.advance()
                chunk_count += 1
        return chunk_count, trainer.get_checkpoint_arrays()

    (long_count, expected), (short_count, actual) = train(1e6), train(0)
    assert (long_count, short_count) == (20, 191)
    assert_same_arrays(actual, expected)


def assert_metrics_match(results, transition_counts):
    """`transition_counts` has the fake agent's count at each of the updates in `results`."""
    losses = np.array(transition_counts)
    metrics = [result.metrics for result in results if result.metrics]
    assert sum(row["update_count"] for row in metrics) == (losses % 3).sum()
    weighted_sum = sum(row["update_count"] * row["loss"] for row in metrics)
    assert weighted_sum == pytest.approx(losses @ (losses % 3))


def test_extras_travel_from_act_to_observe(run):
    assert_extras_match(run.transitions)


def test_each_chunk_reports_its_own_weighted_metrics(run, monkeypatch):
    monkeypatch.setattr(chunk_length, "_TARGET_CHUNK_SECONDS", 0)
    with make_trainer(run.env, STEPS) as trainer:
        results = [trainer.advance() for _ in range(7)]
        assert not any("metric" in name for name in trainer.get_checkpoint_arrays())
        while not trainer.is_finished:
            results.append(trainer.advance())
    # The is_first chunk updates at transition counts 1, 3, ..., 15, with weights 1, 0, 2, 1, ...
    assert results[0].metrics == {"update_count": 7, "loss": pytest.approx(53 / 7)}
    # The others have one vector step. The update at a count of 21 makes no gradient step.
    assert [result.metrics for result in results[1:7]] == [
        *({}, {"update_count": 2, "loss": 17}),
        *({}, {"update_count": 1, "loss": 19}),
        *({}, {}),
    ]
    assert_metrics_match(results, [*range(1, 150, 2), 150])


@pytest.mark.parametrize(
    ("steps", "update_points"),
    [
        (80, [*range(2, 21, 2)]),  # The last vector step is due an update, and gets only one.
        (84, [*range(2, 21, 2), 21]),
        (86, [*range(2, 21, 2), 21]),  # The last vector step is partial, so it is not observed.
    ],
)
def test_an_on_policy_update_follows_the_observe_of_its_vector_step(run, steps, update_points):
    # One `run_spec` for all cases, so that they share compiled code.
    with make_trainer(run.env, STEPS, on_policy=True) as trainer:
        trainer._total_steps, results = steps, []
        while not trainer.is_finished:
            results.append(trainer.advance())
    state = trainer.state
    assert state.calls[:50].tolist() == [ACT, OBSERVE, ACT, OBSERVE, UPDATE] * 10
    assert state.call_count == -(-steps // 4) + steps // 4 + len(update_points)
    assert state.calls[state.call_count - 1] == UPDATE
    assert_metrics_match(results, update_points)
    assert_extras_match(get_transitions(state))


@parametrize_runners
def test_an_on_policy_update_follows_a_vector_step_with_no_valid_transition(make_factory):
    env = make_factory(JaxBandit(nan_field="reward"))
    trainer = make_trainer(env, 5, num_envs=1, on_policy=True)
    run_to_completion(trainer)
    expected = [ACT, OBSERVE, ACT, UPDATE] * 2 + [ACT, OBSERVE, UPDATE, 0]
    assert trainer.state.calls[:12].tolist() == expected
    assert trainer.invalid_episodes.count == 2


def test_another_seed_differs_but_shares_compiled_code(run, caplog):
    with jax.log_compiles():
        trainer = make_trainer(run.env, STEPS, seed=2**70)
        run_to_completion(trainer)
    assert (get_transitions(trainer.state).action != run.transitions.action).any()
    assert "XLA compilation" not in caplog.text


def test_a_restored_jax_run_matches_an_uninterrupted_one():
    uninterrupted = make_trainer(make_jax_factory(BANDIT), STEPS, weights="regular:7")
    uninterrupted.advance()
    checkpoint, policy = uninterrupted.get_checkpoint_arrays(), uninterrupted.get_policy()
    expected = run_to_completion(uninterrupted)
    for _ in range(2):  # Restoring must leave the checkpoint as it was.
        restored = make_trainer(
            make_jax_factory(BANDIT), STEPS, weights="regular:7", restored=checkpoint
        )
        assert_same_arrays(run_to_completion(restored)._asdict(), expected._asdict())
        assert_same_arrays(restored.get_checkpoint_arrays(), uninterrupted.get_checkpoint_arrays())
    assert policy.act([0, 0], [1, 0]) == 0


def test_extending_a_run_starts_new_episodes_with_new_seeds(run):
    checkpoint = run.trainer.get_checkpoint_arrays()
    assert make_trainer(run.env, STEPS, restored=checkpoint).is_finished
    # Counters far beyond 32 bits, as in a very long run.
    for name in ("step", "vector_step", "started_episode_count"):
        checkpoint[f"counters/{name}"] += 2**40
    trainer = make_trainer(run.env, 2**40 + STEPS + 20, restored=checkpoint)
    episodes = run_to_completion(trainer)
    inputs = get_transitions(trainer.state).inputs
    assert len(inputs.is_first) == 155
    assert inputs.is_first[150].all()
    assert not np.isin(inputs.observation[150, :, 1], inputs.observation[:150]).any()
    assert (episodes.step > 2**40 + STEPS).all()


def test_an_incompatible_checkpoint_is_rejected(run):
    checkpoint = run.trainer.get_checkpoint_arrays()
    with pytest.raises(SteelyardError, match="already taken 602"):
        make_trainer(run.env, 100, restored=checkpoint)
    checkpoint["runner/agent/q_values"] = np.zeros(7, np.float32)
    with pytest.raises(SteelyardError, match=r"q_values.*\(7,\).*\(3, 2\)"):
        make_trainer(run.env, STEPS, restored=checkpoint)


@pytest.mark.parametrize("steps", [1, 7])
def test_a_budget_is_met_exactly(steps):
    envs = []

    def make_env():
        envs.append(GymnasiumBandit(BANDIT))
        return envs[-1]

    trainer = make_trainer(make_env, steps)
    initial_steps = sum(env.steps for env in envs)
    run_to_completion(trainer)
    assert sum(env.steps for env in envs) - initial_steps == steps


def test_a_nonterminating_episode_is_logged_and_gets_new_weights():
    trainer = make_trainer(GymnasiumBandit(JaxBandit(time_limit=10**9)), 1100, num_envs=1)
    episodes = run_to_completion(trainer)
    transitions = get_transitions(trainer.state)
    assert (episodes.step.tolist(), episodes.length.tolist()) == ([1000], [1000])
    assert np.flatnonzero(np.diff(transitions.inputs.weights[:, 0, 0])).tolist() == [999]
    assert transitions.inputs.is_first.sum() == 1
    assert not transitions.truncated.any()


def test_masks_reach_the_agent():
    trainer = make_trainer(make_gymnasium_factory(BANDIT, masked=True), 40)
    run_to_completion(trainer)
    transitions = get_transitions(trainer.state)
    episode_step = transitions.inputs.observation[..., :1]
    np.testing.assert_array_equal(transitions.inputs.mask, np.arange(3) != episode_step % 3)
    np.testing.assert_array_equal(transitions.next_mask, np.arange(3) != (episode_step + 1) % 3)


@parametrize_runners
@pytest.mark.parametrize(
    ("nan_field", "expected_text"), [("reward", "right"), ("observation", "observation")]
)
def test_frequent_nans_name_their_step_and_leave_a_finite_state(
    make_factory, nan_field, expected_text
):
    trainer = make_trainer(make_factory(JaxBandit(nan_field=nan_field)), STEPS)
    with pytest.raises(SteelyardError, match=expected_text) as error:
        run_to_completion(trainer)
    assert re.search(r"step 5\b.* 4 of 4 episodes", str(error.value))
    assert trainer.state.transition_count == 1
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(trainer.state))
    with pytest.raises(SteelyardError, match="last checkpoint"):
        trainer.advance()


@dataclass(frozen=True)
class RareNanJaxEnv(JaxBandit):
    """Observes (step, episode id), rewards (1, episode id). Low ids give NaN at step 0 or 2."""

    def reset(self, previous, key):
        state = jnp.array([0, jax.random.uniform(key)])
        return state, jnp.where(state[1] < 0.005, jnp.nan, state)

    def step(self, state, action, key):
        state = state.at[0].add(1)
        reward = jnp.where((state[0] == 2) & (state[1] < 0.015), jnp.nan, state.at[0].set(1))
        return Outcome(state, state, reward, state[0] == 3)


class RareNanGymnasiumEnv(GymnasiumBandit):
    def reset(self, *, seed=None, options=None):
        self.episode_id = super().reset(seed=seed)[0][1]
        return np.array([0, np.nan if self.episode_id < 0.005 else self.episode_id]), {}

    def step(self, action):
        self.episode_step += 1
        reward = [
            np.nan if self.episode_step == 2 and self.episode_id < 0.015 else 1,
            self.episode_id,
        ]
        return (
            np.array([self.episode_step, self.episode_id]),
            reward,
            self.episode_step == 3,
            False,
            {},
        )


@pytest.mark.parametrize(
    "env", [make_jax_factory(RareNanJaxEnv()), lambda: RareNanGymnasiumEnv(BANDIT)]
)
def test_rare_nans_are_dropped_without_affecting_other_episodes(env, monkeypatch):
    trainer = make_trainer(env, 3000, seed=1)
    episodes = run_to_completion(trainer)
    transitions = get_transitions(trainer.state)
    assert (trainer.step, trainer.state.transition_count) == (3000, 750)
    assert 8 <= trainer.invalid_episodes.count <= 23

    # Every observed transition is one that the environment produced.
    observation, is_first = transitions.inputs.observation, transitions.inputs.is_first
    assert observation[..., 1].min() >= 0.005
    np.testing.assert_array_equal(transitions.next_observation, observation + np.float32([1, 0]))
    np.testing.assert_array_equal(transitions.reward[..., 0], 1)
    np.testing.assert_array_equal(transitions.reward[..., 1], observation[..., 1])
    is_continued = ~is_first[1:]
    np.testing.assert_array_equal(
        observation[1:][is_continued], transitions.next_observation[:-1][is_continued]
    )
    assert_extras_match(transitions)
    assert (is_first & (observation[..., 0] > 0)).sum() <= trainer.invalid_episodes.count

    completed_ids = np.unique(observation[transitions.terminated, 1])
    np.testing.assert_array_equal(episodes.length, 3)
    np.testing.assert_allclose(np.sort(episodes.returns[:, 1]), 1.75 * completed_ids, rtol=1e-6)
    assert completed_ids.min() >= 0.015

    monkeypatch.setattr(chunk_length, "_TARGET_CHUNK_SECONDS", 0)
    small_chunks = make_trainer(env, 3000, seed=1)
    assert_same_arrays(run_to_completion(small_chunks)._asdict(), episodes._asdict())
    assert_same_arrays(small_chunks.get_checkpoint_arrays(), trainer.get_checkpoint_arrays())
    restored = make_trainer(env, 3000, seed=1, restored=trainer.get_checkpoint_arrays())
    assert restored.invalid_episodes.count == trainer.invalid_episodes.count


def test_divergence_is_reported():
    trainer = make_trainer(make_gymnasium_factory(BANDIT), STEPS, learning_rate=1e30)
    with pytest.raises(SteelyardError, match="diverged by step 64"):
        run_to_completion(trainer)


def test_a_state_too_large_for_memory_is_rejected_before_allocation():
    with pytest.raises(SteelyardError, match=r"take [\d,.]+ GB.*capacity"):
        make_trainer(make_jax_factory(BANDIT), STEPS, num_envs=1000, capacity=2**31 - 1)


def test_memory_that_was_enough_to_train_is_enough_to_resume(run, monkeypatch):
    checkpoint = run.trainer.get_checkpoint_arrays()
    size = sum(array.nbytes for array in checkpoint.values())
    monkeypatch.setattr(memory_check, "get_available_memory", lambda: 2.3 * size)
    assert make_trainer(run.env, STEPS).step == 0
    # The loaded checkpoint has used 1.0 * size of it.
    monkeypatch.setattr(memory_check, "get_available_memory", lambda: 1.3 * size)
    assert make_trainer(run.env, STEPS, restored=checkpoint).is_finished


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="A device's arrays must be copied.")
def test_checkpoint_arrays_do_not_copy_the_replay_buffer(run):
    stored = run.trainer.get_checkpoint_arrays()["runner/agent/transitions/reward"]
    assert stored.ctypes.data == run.trainer.state.transitions.reward.unsafe_buffer_pointer()
