"""The format-2 name of each format-1 array. A name is the array's path in its pytree."""

import re

_AGENT = r"^(runner/agent/(?:learner/)?)"
_RULES = [
    # Runners.
    (r"^loop/situation/", "runner/inputs/"),
    (r"^loop/", "runner/"),
    (r"^ledger/", "episode_statistics/"),
    (r"^world/age$", "envs/episode_step"),
    (r"^world/", "envs/"),
    (r"^backlog/0/", "pending_transitions/inputs/"),
    (r"^backlog/1$", "pending_transitions/action"),
    (r"^backlog/2/", "pending_transitions/"),
    # Policies.
    (r"^policy/menu/", "policy/calibration_table/"),
    (r"^policy/actor/actor/", "policy/actor/stacked_policy/"),
    (r"^policy/actor/kept$", "policy/actor/is_occupied"),
    (r"^policy/actor/values$", "policy/actor/start_values"),
    (r"^policy/actor/model$", "policy/actor/transition_model"),
    (r"^policy/actor/", "policy/policy_fn/"),
    # SAC.
    (_AGENT + r"learned/(actor/|critic/|log_temperature)", r"\1params/\2"),
    # Q-learners.
    (_AGENT + r"(online|target)/", r"\1\2_network/"),
    (_AGENT + r"updates$", r"\1updates_since_target_update"),
    (_AGENT + r"start/", r"\1start_state/"),
    (_AGENT + r"store/values$", r"\1store/start_values"),
    (r"/exploration/best/", "/exploration/archived/"),
    (r"/exploration/trails/", "/exploration/ongoing/"),
    (r"/exploration/plan/", "/exploration/episode/"),
    # Off-policy state.
    (r"/experience/steps$", "/off_policy/step_count"),
    (r"/experience/history/", "/off_policy/weight_history/"),
    (r"/experience/replay/", "/off_policy/replay/"),
    (r"/experience/", "/off_policy/preprocessing/"),
    (r"/replay/heads$", "/replay/write_indices"),
    (r"/replay/slots/steps/", "/replay/storage/time_steps/"),
    (r"/replay/slots/", "/replay/storage/"),
    (r"/replay/store/", "/replay/diverse_store/"),
    (r"/returns/", "/return_normalizer/"),
    # RC-ADP.
    (_AGENT + r"critic/model$", r"\1critic/transition_model"),
    (r"/learned/steps/", "/learned/transitions/"),
    (r"/learned/cursor$", "/learned/write_index"),
    (r"/learned/values/", "/learned/value_regression/"),
    (r"/learned/model/", "/learned/model_regression/"),
    (r"/learned/(observation|reward)s/", r"/learned/\1_statistics/"),
    (r"/learned/", "/train_state/"),
]
_FIELD_NAMES = {
    "first": "is_first",
    "scale": "return_scale",
    "optimiser": "optimizer_state",
    "owed": "pending_updates",
    "owners": "assignments",
    # Networks.
    "matrix": "kernel",
    "heads": "head",
    "twins": "q_heads",
    "patches": "patch_embedding",
    "blocks": "patch_merging",
    "summary": "projection",
    "positions": "projection",
    # Preprocessing.
    "senses": "preprocessor",
    "standardise": "normalizer",
    "centre": "mean",
    "spread": "std",
    "memories": "recurrent_states",
    "glimpse": "frame",
    "glimpse_moments": "frame_statistics",
    "moments": "statistics",
    "rows": "sample_count",
    "origin": "shift",
    "offset": "shifted_mean",
    "low": "shifted_min",
    "high": "shifted_max",
    "partial": "partial_returns",
    "age": "elapsed_steps",
    # Replay.
    "changes": "change_count",
    "current": "env_weights",
    "after": "next_index",
    "opens": "is_chunk_start",
    "entry_priority": "initial_priority",
    "starts": "start_indices",
    "free": "free_indices",
    "room": "free_count",
    "crowd": "crowding",
    "signatures": "returns",
    "below": "previous_index",
    "above": "next_index",
    "present": "is_occupied",
    # Exploration.
    "marks": "observation_hashes",
    "source": "archive_index",
    "end": "replay_end",
    "cursor": "replay_step",
    "edit_at": "mutation_step",
    "recklessness": "inverse_epsilon_exponent",
    "held_action": "repeated_action",
    "hold": "repeat_count",
    "shortfalls": "mode_regrets",
    # RC-ADP.
    "activity": "features",
    "sees_action": "action_input_mask",
    "reward_spread": "reward_std",
    "walk": "walk_actions",
    "walk_left": "remaining_walk_steps",
    "filled": "is_valid",
    "last_reward": "previous_reward",
    "best_reward": "max_scalarized_reward",
    "stopped": "is_stopped",
    "pending": "pending_factors",
    "waiting": "pending_count",
    "trace_limit": "max_trace",
}
_INPUT_FIELDS = ("observation", "mask", "weights", "first")


def migrate_array_name(name: str, has_temperature: bool) -> str:
    """`has_temperature` marks a SAC state, whose "target" is a critic and not a Q-network."""
    if name.startswith("world/state"):  # These fields belong to the environment.
        return name.replace("world", "envs", 1)
    name = re.sub(r"^backlog/0/(\d)$", lambda m: f"backlog/0/{_INPUT_FIELDS[int(m[1])]}", name)
    if has_temperature:
        name = re.sub(r"^loop/agent/target/", "loop/agent/target_critic/", name)
    for pattern, replacement in _RULES:
        name = re.sub(pattern, replacement, name)
    return "/".join(_FIELD_NAMES.get(field, field) for field in name.split("/"))
