"""Online learning in a loop that the caller owns, on a system that cannot be cloned or reset."""

import copy
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, cast

import jax
import msgspec
import numpy as np
from jax import Array

from steelyard.agents import registry
from steelyard.agents.base import Agent, AgentConfig
from steelyard.envs.factory import UnknownObjectivesError, get_declared_spaces
from steelyard.envs.spaces.action_elements import encode_element
from steelyard.envs.spaces.codec import Spaces
from steelyard.envs.spaces.rewards import RewardReader
from steelyard.errors import SteelyardError
from steelyard.objectives import ObjectivesArgument
from steelyard.policy.extraction import fetch_finite_policy_params
from steelyard.policy.policy import Policy
from steelyard.policy.serialization import parse_description
from steelyard.policy.validation import (
    read_action,
    read_mask,
    read_observation,
    require_factored_action_support,
    validate_gamma,
    validate_seed,
)
from steelyard.preferences.weights import make_default_names, parse_weights
from steelyard.specs import RunSpec
from steelyard.storage.errors import translate_read_errors
from steelyard.storage.serialization import save_safetensors
from steelyard.training.device_state import DeviceState, StateFn
from steelyard.training.initial_policy import InitialPolicy
from steelyard.training.learner_files import read_learner_file
from steelyard.training.metric_sums import MetricSums
from steelyard.training.runner_state import (
    RunnerState,
    StepResult,
    infer_metric_names,
    init_runner_state,
    is_update_due,
    make_empty_step_result,
    make_transition,
    select_actions,
    serialize_runner_state,
    update_agent,
)
from steelyard.training.transition_queue import TransitionQueue
from steelyard.types import AgentInput, Extras, Transition

_DIVERGENCE_CHECK_INTERVAL = 256
_Count = Annotated[int, msgspec.Meta(ge=0)]


class _Progress(msgspec.Struct):
    step_count: _Count
    action_count: _Count
    """Includes the actions that `reset` abandoned."""
    is_first: bool
    is_awaiting_result: bool


class _Carry(NamedTuple):
    runner: RunnerState
    latest_metrics: MetricSums


class Learner:
    """Call `act`, apply the action, call `observe` with the result, and repeat.

    Only the spaces of `env` are read: it is never reset or stepped. The arguments are those of
    `train`, but there is no step budget, and the weights may change at every step.
    """

    _initial: InitialPolicy | None = None
    """Until the first `act`."""

    # Set by the first `act`, whose arguments complete the spaces, or by `load`.
    _agent: Agent
    _device: DeviceState
    _reward_reader: RewardReader
    _pending_transitions: TransitionQueue
    _latest_act: tuple[Any, Any, Any]
    """The inputs, actions and extras of the latest `act`, on the host."""

    def __init__(
        self,
        env: Any,
        *,
        env_kwargs: Mapping[str, Any] | None = None,
        agent: str | AgentConfig | None = None,
        gamma: float | None = None,
        seed: int = 0,
        objectives: ObjectivesArgument | None = None,
        initial_policy: Policy | str | Path | None = None,
        memory: bool = False,
        **agent_options: Any,
    ) -> None:
        options = {**agent_options, "memory": memory} if memory else agent_options
        gamma = None if gamma is None else validate_gamma(gamma)
        if initial_policy is None:
            self._spaces, self._has_declared_objectives = _read_spaces(env, objectives, env_kwargs)
        else:
            self._initial, gamma = InitialPolicy.load(initial_policy).resolve_gamma(gamma)
            with self._initial.inherit_objectives(objectives) as objectives:
                spaces = get_declared_spaces(env, objectives, env_kwargs)
            # Masks are arguments of `act`, which requires them if the policy does.
            if self._initial.policy.spaces.has_action_masks:
                spaces = dataclasses.replace(spaces, has_action_masks=True)
            self._spaces, self._has_declared_objectives = self._initial.match_spaces(spaces), True
            agent = self._initial.inherit_config(agent, options)
        if agent is None and self._spaces.has_factored_actions:
            agent = "ppo"
        require_factored_action_support(agent, self._spaces)
        self._config = registry.make_config(agent, self._spaces.is_discrete, **options)
        self._gamma = self._config.default_gamma if gamma is None else gamma
        self._seed = validate_seed(seed)
        self._progress = _Progress(0, 0, is_first=True, is_awaiting_result=False)

    @property
    def steps(self) -> int:
        """The number of steps observed so far."""
        return self._progress.step_count

    @property
    def policy(self) -> Policy:
        """A copy of the current policy, without exploration. Later updates do not change it."""
        if self._initial:
            return copy.copy(self._initial.policy)
        agent_state = self._get_runner_state().agent
        params = fetch_finite_policy_params(self._agent, agent_state, self.steps)
        return Policy(self._config, self._agent.run_spec, self._spaces, *params)

    @property
    def metrics(self) -> dict[str, float]:
        """The metrics, such as the loss, of the latest update that made a gradient step.

        Empty until there is one, also after `load`. Reading it waits for a running update.
        """
        if not self._progress.action_count:
            return {}
        return self._device.state.latest_metrics.compute_means()

    def act(self, obs: Any, weights: Any, action_mask: Any = None) -> Any:
        """Return the action to take now, exploration included."""
        progress = self._progress
        if progress.is_awaiting_result:
            raise SteelyardError(
                "act() was called twice in a row. Call observe() with the result of the last "
                "action, or reset() to abandon the episode."
            )
        step = progress.step_count + 1
        has_started = progress.action_count > 0
        spaces = self._spaces if has_started else self._complete_spaces(weights, action_mask)
        inputs = (
            read_observation(spaces, obs, step)[None],
            read_mask(spaces, obs, action_mask, step=step)[None],
            parse_weights(weights, spaces.objectives)[None],
            np.array([progress.is_first]),
        )
        if not has_started:
            run_spec = spaces.make_run_spec(
                gamma=self._gamma,
                has_external_weights=True,
                warm_start=self._initial.warm_start if self._initial else None,
            )
            self._initialize_agent(self._config, run_spec, spaces)
        if progress.action_count % _DIVERGENCE_CHECK_INTERVAL == 0:
            fetch_finite_policy_params(self._agent, self._device.state.runner.agent, self.steps)

        actions, extras = self._device.apply(_act, inputs)
        actions = np.array(actions)
        self._latest_act = inputs, actions, {name: np.array(x) for name, x in extras.items()}
        is_due = is_update_due(self._agent, progress.action_count)
        if is_due and not self._config.updates_after_observe:
            self._dispatch_update()  # Runs on another core while the caller's system steps.
        progress.action_count += 1
        self._initial = None
        action = spaces.decode_actions(actions, step)[0]
        progress.is_awaiting_result = True
        return action

    def observe(
        self,
        next_obs: Any,
        reward: Any,
        terminated: Any,
        truncated: Any,
        action_mask: Any = None,
        *,
        info: Mapping[str, Any] | None = None,
        action: Any = None,
    ) -> None:
        """Report the result of the last action. `next_obs` and its mask precede any reset.

        `info` is required if an objective has an `info_key`. Quantities have their natural sign.
        `action` is the one that was applied, in the environment's form; by default that of `act`.
        """
        progress, spaces = self._progress, self._spaces
        if not progress.is_awaiting_result:
            raise SteelyardError(
                "observe() has no pending action. Call act() first, and observe() once after it."
            )
        step = progress.step_count + 1
        terminated = _parse_flag("terminated", terminated)
        truncated = _parse_flag("truncated", truncated)
        is_done = terminated or truncated
        step_result = StepResult(
            read_observation(spaces, next_obs, step),
            self._reward_reader.read_reward(reward, _parse_info(info, spaces), step),
            terminated,
            truncated and not terminated,
            read_mask(spaces, next_obs, action_mask, is_done, step),
        )
        transition = make_transition(*self._latest_act, step_result)
        if action is not None:
            transition = self._override_action(transition, action, step)
        self._pending_transitions.append(transition)
        if self._config.updates_after_observe and is_update_due(self._agent, progress.step_count):
            self._dispatch_update()
        elif is_done or not self._config.can_defer_observe:
            # An episode must be observed before the next `act` resets its exploration state.
            self._flush_transitions()
        progress.step_count, progress.is_first, progress.is_awaiting_result = step, is_done, False

    def reset(self) -> None:
        """Abandon the episode and any pending action. The agent's state is kept."""
        self._progress.is_first, self._progress.is_awaiting_result = True, False

    def save(self, path: str | Path) -> None:
        """Write the whole state, replay buffer included, to one file, replacing it atomically."""
        policy_description, arrays = self.policy.to_stored()
        description = {
            "data": policy_description,
            "learner": msgspec.to_builtins(self._progress),
            "pending_count": self._pending_transitions.count,
        }
        arrays |= serialize_runner_state(self._get_runner_state())
        save_safetensors(path, description, arrays | self._pending_transitions.to_arrays())

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Load a saved learner, which continues exactly as the original would have."""
        description, arrays = read_learner_file(path)
        learner = cls.__new__(cls)
        learner._seed = 0
        with translate_read_errors(Path(path)):
            learner._progress = msgspec.convert(description["learner"], _Progress)
            pending_count = msgspec.convert(description["pending_count"], _Count)
            learner._initialize_agent(*parse_description(description["data"]), restored=arrays)
            learner._pending_transitions.restore_arrays(arrays, pending_count)
        return learner

    def _override_action(self, transition: Transition, action: Any, step: int) -> Transition:
        spaces, (_, mask, _, _) = self._spaces, transition.inputs
        applied = read_action(spaces, action, np.asarray(mask)[0], step)
        # Decoding rounds, so the proposal is compared in the form that the caller received.
        proposed = encode_element(spaces.decode_action(transition.action[0]), spaces)
        if np.array_equal(applied, proposed):
            return transition
        extras = jax.tree.map(np.zeros_like, transition.extras)
        return transition._replace(action=cast(Array, applied[None]), extras=extras)

    def _complete_spaces(self, weights: Any, action_mask: Any) -> Spaces:
        """Infer what the environment did not declare from the arguments of the first `act`."""
        names, specs = self._spaces.objectives, self._spaces.objective_specs
        if not self._has_declared_objectives and isinstance(weights, Mapping):
            names, specs = tuple(weights), ()
        elif not self._has_declared_objectives and hasattr(weights, "__len__"):
            names, specs = make_default_names(max(len(weights), 1)), ()
        has_masks = action_mask is not None or self._spaces.has_action_masks
        spaces = dataclasses.replace(
            self._spaces, objectives=names, objective_specs=specs, has_action_masks=has_masks
        )
        return self._initial.match_spaces(spaces) if self._initial else spaces

    def _initialize_agent(
        self,
        config: AgentConfig,
        run_spec: RunSpec,
        spaces: Spaces,
        restored: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        config = config.resolve_defaults(run_spec)
        agent = registry.build_agent(config, run_spec)
        initial_params = self._initial.to_arrays() if self._initial else None
        state = init_runner_state(agent, self._seed, restored, initial_params)
        self._config, self._spaces, self._agent = config, spaces, agent
        self._reward_reader = RewardReader(spaces.objective_specs)
        inputs, action, extras = jax.tree.map(np.array, (state.inputs, state.action, state.extras))
        self._latest_act = inputs, action, extras

        # A call that touches the replay buffer costs several steps' time, so it takes a batch.
        self._pending_transitions = TransitionQueue(
            make_transition(inputs, action, extras, make_empty_step_result(run_spec)),
            capacity=agent.update_period if config.can_defer_observe else 1,
        )

        metric_sums = MetricSums.from_names(infer_metric_names(agent, state))
        self._device = DeviceState(agent, _Carry(state, metric_sums))
        example_inputs: dict[StateFn, tuple] = {
            _update: (),
            _observe_transitions: self._pending_transitions.copy_contents(),
            _act: (tuple(inputs),),
        }
        is_act_small = config.can_defer_observe and not run_spec.has_image_observations
        self._device.compile_functions(
            example_inputs, single_kernel_fn=_act if is_act_small else None
        )

    def _flush_transitions(self) -> None:
        if self._pending_transitions.count:
            self._device.apply(_observe_transitions, *self._pending_transitions.copy_contents())
            self._pending_transitions.clear()

    def _dispatch_update(self) -> None:
        self._flush_transitions()
        self._device.apply(_update)

    def _get_runner_state(self) -> RunnerState:
        if not self._progress.action_count:
            raise SteelyardError("This learner has not started yet. Call act() first.")
        return self._device.state.runner


def _read_spaces(
    env: Any, objectives: ObjectivesArgument | None, env_kwargs: Mapping[str, Any] | None
) -> tuple[Spaces, bool]:
    """Return the spaces, and whether their objectives are declared rather than a placeholder."""
    try:
        return get_declared_spaces(env, objectives, env_kwargs), True
    except UnknownObjectivesError:
        return get_declared_spaces(env, make_default_names(1), env_kwargs), False


def _parse_info(info: Any, spaces: Spaces) -> Mapping[str, Any]:
    if isinstance(info, Mapping):
        return info
    keys = [spec.info_key for spec in spaces.objective_specs if spec.info_key is not None]
    if keys:
        raise SteelyardError(
            f"The objectives read {keys} from the step's info, so observe() needs that dict: "
            f"observe(next_obs, reward, terminated, truncated, info=info). Got info={info!r:.200}."
        )
    return {}


def _parse_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool) and (np.ndim(value) != 0 or value not in (0, 1)):
        raise SteelyardError(
            f"{name} must be True or False, not {value!r:.200}. "
            "The order is observe(next_obs, reward, terminated, truncated)."
        )
    return bool(value)


def _act(
    agent: Agent, carry: _Carry, inputs: tuple[Array, ...]
) -> tuple[_Carry, tuple[Array, Extras]]:
    runner = select_actions(agent, carry.runner, AgentInput(*inputs))
    return carry._replace(runner=runner), (runner.action, runner.extras)


def _observe_transitions(
    agent: Agent, carry: _Carry, transitions: Transition, count: Array
) -> tuple[_Carry, None]:
    def observe_row(index: Array, agent_state: Any) -> Any:
        return agent.observe(agent_state, jax.tree.map(lambda rows: rows[index], transitions))

    agent_state = jax.lax.fori_loop(0, count, observe_row, carry.runner.agent)
    return carry._replace(runner=carry.runner._replace(agent=agent_state)), None


def _update(agent: Agent, carry: _Carry) -> tuple[_Carry, None]:
    runner, metrics = update_agent(agent, carry.runner)
    return _Carry(runner, carry.latest_metrics.replace_with_update(metrics)), None
