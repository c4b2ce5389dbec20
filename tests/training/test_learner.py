from types import SimpleNamespace

import gymnasium
import jax
import numpy as np
import pytest

from steelyard.errors import SteelyardError
from steelyard.evaluation.evaluate import evaluate
from steelyard.objectives import Objective
from steelyard.storage.serialization import load_safetensors, save_safetensors
from steelyard.training.learner import Learner
from steelyard.training.learner_files import load_policy
from tests.fakes import (
    ACT,
    OBSERVE,
    REWARDS,
    UPDATE,
    FakeAgentConfig,
    GymnasiumBandit,
    JaxBandit,
    assert_extras_match,
    assert_same_arrays,
    get_transitions,
)

OBS = np.zeros(2, np.float32)
ENV_WITHOUT_OBJECTIVES = SimpleNamespace(
    observation_space=JaxBandit.observation_space, action_space=JaxBandit.action_space
)


def make_learner(env=None, **options):
    return Learner(
        env or GymnasiumBandit(JaxBandit()), agent=FakeAgentConfig(), gamma=0.5, **options
    )


def take_steps(learner, count, obs_increment=0):
    actions = []
    for _ in range(count):
        actions.append(learner.act(OBS + obs_increment * learner.steps, [1, learner.steps]))
        learner.observe(OBS, REWARDS[actions[-1]], False, learner.steps % 3 == 2)
    return actions


def get_agent_state(learner):
    return learner._get_runner_state().agent


def test_the_agent_gets_each_step_in_order_and_the_environment_is_not_used():
    env = GymnasiumBandit(JaxBandit())
    learner = make_learner(env)
    actions = take_steps(learner, 6)
    state = get_agent_state(learner)
    transitions = get_transitions(state)
    assert state.calls[:16].tolist() == [ACT, OBSERVE, ACT, UPDATE, OBSERVE] * 3 + [0]
    assert transitions.action.ravel().tolist() == actions
    assert (transitions.reward[:, 0] == REWARDS[actions]).all()
    assert transitions.inputs.is_first.ravel().tolist() == [True, False, False] * 2
    np.testing.assert_allclose(transitions.inputs.weights[:, 0, 0], 1 / np.arange(1, 7), rtol=1e-6)
    assert (learner.steps, env.steps, hasattr(env, "age")) == (6, 0, False)


def test_deferred_transitions_are_all_observed_before_each_update_and_episode():
    learner, immediate = make_learner(deferred=True), make_learner()
    for current in (learner, immediate):
        take_steps(current, 5)
        current.act(OBS, [1, 1])
    state = get_agent_state(learner)
    first_episode = [ACT, ACT, OBSERVE, UPDATE, ACT, OBSERVE, OBSERVE]
    second_episode = [ACT, UPDATE, ACT, ACT, OBSERVE, OBSERVE, UPDATE]
    assert state.calls[:15].tolist() == first_episode + second_episode + [0]
    jax.tree.map(
        np.testing.assert_array_equal,
        get_transitions(state),
        get_transitions(get_agent_state(immediate)),
    )


@pytest.mark.parametrize("agent", ["cac", "uvfa"])
def test_a_real_agent_stores_the_observed_rewards(agent):
    actions = gymnasium.spaces.Box(-1, 1) if agent == "cac" else JaxBandit.action_space
    env = SimpleNamespace(observation_space=JaxBandit.observation_space, action_space=actions)
    learner = Learner(
        env, agent=agent, hidden=(4,), capacity=64, diverse=False, updates_per_step=0.25
    )
    for step in range(1, 49):
        assert learner.act(OBS, [1, 1]) in actions
        if step < 48:
            learner.observe(OBS, [step, 0], False, False)
    assert get_agent_state(learner).off_policy.replay.storage.time_steps.reward[
        :48, 0
    ].tolist() == [*range(48)]


def test_an_array_that_the_caller_reuses_is_copied():
    learner, shared = make_learner(), np.ones(2, np.float32)
    learner.act(shared, shared)
    learner.observe(shared, shared, True, True)
    shared[:] = 7
    transitions = get_transitions(get_agent_state(learner))
    assert (
        transitions.next_observation.max()
        == transitions.reward.max()
        == transitions.inputs.observation.max()
        == 1
    )
    assert (transitions.terminated.item(), transitions.truncated.item()) == (True, False)


def test_calls_out_of_order_are_explained(tmp_path):
    learner = make_learner()
    for call in (lambda: learner.observe(OBS, OBS, False, False), lambda: learner.save(tmp_path)):
        with pytest.raises(SteelyardError, match=r"Call act\(\) first"):
            call()
    learner.act(OBS, [1, 1])
    with pytest.raises(SteelyardError, match=r"twice.*observe\(\).*reset\(\)"):
        learner.act(OBS, [1, 1])


def test_rejected_calls_change_nothing():
    learner, reference = make_learner(), make_learner()
    expected = take_steps(reference, 4)
    for step, action in enumerate(expected):
        for arguments in [(OBS, [1, -1]), ([np.inf, 0], [1, 1]), (OBS, [1, 1], [0, 0, 0])]:
            with pytest.raises(SteelyardError):
                learner.act(*arguments)
        assert learner.act(OBS, [1, step]) == action
        for arguments, expected_text in [
            ((OBS, [0, np.nan], False, False), f"'right' is nan at step {step + 1}"),
            ((OBS, 1.0, False, False), "single number"),
            (([np.nan, 0], OBS, False, False), "observation"),
            ((OBS, OBS, False, {}), "truncated must be"),
            ((OBS, OBS, False, False, [1, 1, 1]), "without action masks"),
        ]:
            with pytest.raises(SteelyardError, match=expected_text):
                learner.observe(*arguments)
        learner.observe(OBS, REWARDS[action], False, step % 3 == 2)
    assert (get_agent_state(learner).q_values == get_agent_state(reference).q_values).all()


def test_reset_abandons_the_episode_and_keeps_what_was_observed():
    learner = make_learner()
    take_steps(learner, 1)
    learner.reset()
    take_steps(learner, 1)
    learner.act(OBS + 9, [1, 1])
    learner.reset()
    take_steps(learner, 1)
    inputs = get_transitions(get_agent_state(learner)).inputs
    assert inputs.is_first.ravel().tolist() == [True, True, True]
    assert not inputs.observation.any()


@pytest.mark.parametrize("options", [{}, {"deferred": True}, {"deferred": True, "on_policy": True}])
@pytest.mark.parametrize("mid_step", [False, True])
def test_a_saved_learner_continues_identically(tmp_path, mid_step, options):
    def run_and_save(interrupt):
        learner = make_learner(seed=4, **options)
        take_steps(learner, 5, obs_increment=1)
        if mid_step:
            learner.act(OBS + 1, [1, 2])
        if interrupt:
            learner.save(tmp_path / "middle")
            learner = Learner.load(tmp_path / "middle")
        if mid_step:
            learner.observe(OBS, [3, 4], False, False)
        take_steps(learner, 20)
        assert_extras_match(get_transitions(get_agent_state(learner)))
        learner.save(tmp_path / "end")
        return load_safetensors(tmp_path / "end")

    uninterrupted, resumed = run_and_save(interrupt=False), run_and_save(interrupt=True)
    assert uninterrupted[0] == resumed[0]
    assert_same_arrays(uninterrupted[1], resumed[1])
    assert load_policy(tmp_path / "end").act(OBS, {"right": 1}) == 1


def test_a_pending_count_above_the_capacity_is_rejected(tmp_path):
    learner = make_learner(deferred=True)
    take_steps(learner, 2)
    learner.save(tmp_path / "saved")
    description, arrays = load_safetensors(tmp_path / "saved")
    assert description["pending_count"] == len(arrays["pending_transitions/reward"]) == 1
    save_safetensors(tmp_path / "damaged", description | {"pending_count": 3}, arrays)
    with pytest.raises(SteelyardError, match="pending_count=3 exceeds the queue capacity 2"):
        Learner.load(tmp_path / "damaged")


@pytest.mark.parametrize("deferred", [False, True])
def test_extras_travel_from_act_to_observe(deferred):
    learner = make_learner(deferred=deferred)
    take_steps(learner, 6, obs_increment=1)
    transitions = get_transitions(get_agent_state(learner))
    assert transitions.inputs.observation[:, 0, 0].tolist() == [*range(6)]
    assert_extras_match(transitions)


def test_metrics_are_those_of_the_latest_update_with_a_gradient_step(tmp_path):
    learner, history = make_learner(), []
    for _ in range(4):
        history.append(learner.metrics)
        take_steps(learner, 2)
    # The updates are at transition counts 1, 3 and 5, with 1, 0 and 2 gradient steps.
    first, last = {"loss": 1, "update_count": 1}, {"loss": 5, "update_count": 2}
    assert history == [{}, first, first, last]
    learner.save(tmp_path / "saved")
    assert Learner.load(tmp_path / "saved").metrics == {}


def test_an_on_policy_update_follows_a_full_period_of_observed_steps():
    learner = make_learner(deferred=True, on_policy=True)
    take_steps(learner, 1)
    learner.act(OBS, [1, 1])
    learner.reset()
    take_steps(learner, 3)
    expected = [ACT, ACT, ACT, OBSERVE, OBSERVE, UPDATE] + [ACT, OBSERVE] * 2 + [UPDATE, 0]
    assert get_agent_state(learner).calls[:12].tolist() == expected
    assert learner.metrics == {"loss": 4, "update_count": 1}


def test_the_agent_is_built_for_external_weights():
    learner = make_learner()
    take_steps(learner, 1)
    assert learner.policy.run_spec.has_external_weights


def test_a_policy_is_unchanged_by_later_learning():
    learner = make_learner()
    take_steps(learner, 2)
    policy = learner.policy
    before = policy.to_stored()[1]
    take_steps(learner, 4)
    assert_same_arrays(policy.to_stored()[1], before)
    assert (
        learner.policy.controller.policy_fn.q_values != before["policy/policy_fn/q_values"]
    ).any()


@pytest.mark.parametrize(
    ("weights", "names"),
    [([1, 2], ("objective_0", "objective_1")), ({"cost": 1, "wear": 0}, ("cost", "wear"))],
)
def test_undeclared_objectives_come_from_the_first_valid_weights(weights, names):
    learner = make_learner(ENV_WITHOUT_OBJECTIVES)
    for invalid_weights in ([0, 0, 0], [], None):
        with pytest.raises(SteelyardError):
            learner.act(OBS, invalid_weights)
    learner.act(OBS, weights)
    assert learner.policy.objectives == names


def test_masks_are_enabled_by_the_first_call():
    learner = make_learner()
    for _ in range(5):
        assert learner.act(OBS, [1, 1], action_mask=[0, 1, 0]) == 1
        with pytest.raises(SteelyardError, match="action_mask="):
            learner.observe(OBS, OBS, False, False)
        learner.observe(OBS, OBS, False, False, action_mask=[0, 1, 0])
    learner.act(OBS, [1, 1], action_mask=[0, 1, 0])
    learner.observe(OBS, OBS, True, False)
    assert get_transitions(get_agent_state(learner)).next_mask[:, 0].sum(axis=1).tolist() == [
        1
    ] * 5 + [3]


def test_a_diverged_learner_stops_acting_and_keeps_the_last_file(tmp_path):
    learner = make_learner(learning_rate=1e30)
    take_steps(learner, 1)
    learner.save(tmp_path / "saved")
    with pytest.raises(SteelyardError, match="diverged by step 256"):
        take_steps(learner, 300)
    for call in (lambda: learner.save(tmp_path / "saved"), lambda: learner.act(OBS, [1, 1])):
        with pytest.raises(SteelyardError, match="diverged"):
            call()
    assert Learner.load(tmp_path / "saved").steps == 1


def test_invalid_settings_are_rejected_by_the_constructor():
    continuous_env = SimpleNamespace(
        **vars(ENV_WITHOUT_OBJECTIVES) | {"action_space": gymnasium.spaces.Box(-1, 1)}
    )
    for env, options, expected_text in [
        ("minecrat-v0", {}, "minecart-v0"),
        (ENV_WITHOUT_OBJECTIVES, {"gamma": 2}, "gamma"),
        (ENV_WITHOUT_OBJECTIVES, {"capacty": 100}, "capacity"),
        (continuous_env, {"agent": "cn"}, "continuous"),
    ]:
        with pytest.raises(SteelyardError, match=expected_text):
            Learner(env, **options)


@pytest.mark.slow
def test_a_real_agent_learns_while_the_weights_change():
    env = GymnasiumBandit(JaxBandit(noise=0.1))
    learner = Learner(env, gamma=0.5, hidden=(32,), capacity=4000, batch_size=32)
    obs, _ = env.reset(seed=0)
    for step in range(4000):
        action = learner.act(obs, [[9, 1], [1, 1], [1, 9]][step // 100 % 3])
        obs, reward, terminated, truncated, _ = env.step(action)
        learner.observe(obs, reward, terminated, truncated)
        if truncated:
            obs, _ = env.reset()
    front = evaluate(learner.policy, lambda: GymnasiumBandit(JaxBandit()), episodes=1)
    best = 1.75 * (front.weights[front.uniform] @ REWARDS.T).max(axis=1).mean()
    assert front.delivered_utility > 0.97 * best


def test_objectives_are_read_from_info_and_negated_also_after_loading(tmp_path):
    cost = Objective("cost", direction="minimize", info_key="eur")
    learner = make_learner(ENV_WITHOUT_OBJECTIVES, objectives=["gain", cost])
    learner.act(OBS, [1, 1])
    learner.save(tmp_path / "learner")
    learner = Learner.load(tmp_path / "learner")
    with pytest.raises(SteelyardError, match="info=info"):
        learner.observe(OBS, 2.0, False, False)
    with pytest.raises(SteelyardError, match="missing at step 1"):
        learner.observe(OBS, 2.0, False, False, info={})
    learner.observe(OBS, 2.0, False, False, info={"eur": 5})
    assert get_transitions(get_agent_state(learner)).reward.tolist() == [[[2, -5]]]
