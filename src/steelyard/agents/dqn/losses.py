"""Targets, losses and priorities of Q-learning. Values have axes (batch, time, objectives)."""

import jax.numpy as jnp
from jax import Array

from steelyard.agents.dqn.loss_schedule import LossConfig
from steelyard.agents.dqn.policy import select_action_values, select_greedy_actions
from steelyard.agents.off_policy.losses import compute_sequence_priorities
from steelyard.replay.buffer import SequenceBatch


def compute_q_lambda_targets(
    rewards: Array, discounts: Array, values: Array, lambdas: Array
) -> Array:
    """The returns of Q(λ) (Peng and Williams, 1996), with a one-step return at the last step:

        G[t] = r[t] + γ[t] v[t+1] + γ[t] λ[t+1] (G[t+1] - v[t+1])

    `values` is v = Q(s, a*), with one more time step than `rewards`. `discounts` and `lambdas` are
    (batch, time); `lambdas[:, t]` belongs to the action of step t, and is 0 for padding.
    """
    one_step_returns = rewards + discounts[..., None] * values[:, 1:]
    traces = (discounts[:, :-1] * lambdas[:, 1:])[..., None]
    returns = [one_step_returns[:, -1]]
    # Unrolled, because sequences are short and a scan would prevent fusion.
    for t in reversed(range(rewards.shape[1] - 1)):
        returns.append(one_step_returns[:, t] + traces[:, t] * (returns[-1] - values[:, t + 1]))
    return jnp.stack(returns[::-1], 1)


def apply_advantage_learning(
    targets: Array, greedy_values: Array, action_values: Array, action_gap: Array | float
) -> Array:
    """y - α (Q(s, a*) - Q(s, a)): the advantage learning operator (Bellemare et al., 2016)."""
    return targets - action_gap * (greedy_values - action_values)


def compute_td_targets(
    online_q: Array,
    final_target_q: Array,
    sequences: SequenceBatch,
    gamma: float,
    config: LossConfig,
) -> Array:
    """Double Q(λ) targets with advantage learning, for every transition of `sequences`.

    `online_q` (batch, time + 1, actions, objectives) selects every a* (van Hasselt et al., 2016).
    Most of a return rests on its sequence's final state, so only that state is evaluated by the
    target network, in `final_target_q`. The others take `online_q`, which the loss needs anyway.
    """
    greedy_actions = select_greedy_actions(online_q, sequences.weights, sequences.masks)
    bootstrap_q = jnp.concatenate([online_q[:, :-1], final_target_q], 1)
    values = select_action_values(bootstrap_q, greedy_actions)
    is_greedy = greedy_actions[:, :-1] == sequences.actions
    lambdas = jnp.where(is_greedy, config.greedy_lambda, config.non_greedy_lambda)
    targets = compute_q_lambda_targets(
        sequences.rewards, gamma * ~sequences.terminated, values, lambdas * sequences.is_valid
    )
    action_values = select_action_values(online_q[:, :-1], sequences.actions)
    return apply_advantage_learning(targets, values[:, :-1], action_values, config.action_gap)


def compute_absolute_errors(
    td_errors: Array, weights: Array, vector_loss_weight: Array | float
) -> Array:
    """mean(|δ|) over objectives: the loss of Abels et al. (2019). It uses only `td_errors`."""
    return jnp.abs(td_errors).mean(-1)


def compute_squared_mean_priorities(losses: Array, is_valid: Array, source_count: int) -> Array:
    """The priorities of Abels et al. (2019): the square of each transition's mean absolute error.

    The mean is over its `source_count` consecutive rows, one for each weight source.
    """
    return compute_sequence_priorities(losses, is_valid).reshape(-1, source_count).mean(1) ** 2
