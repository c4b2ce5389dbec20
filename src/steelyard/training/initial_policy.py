"""The `initial_policy` argument of `train` and `Learner`: loading it, and checking that it fits."""

import dataclasses
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, cast

import jax
import numpy as np

from steelyard.agents import registry
from steelyard.agents.base import AgentConfig, WarmStartAgent
from steelyard.envs.spaces.codec import Spaces
from steelyard.errors import SteelyardError
from steelyard.objectives import Objective, ObjectivesArgument
from steelyard.policy.policy import Policy
from steelyard.specs import WarmStart
from steelyard.storage.run_directory import Arrays, RunDirectory
from steelyard.training.learner_files import load_policy, read_policy_file
from steelyard.training.runner_state import init_runner_state, serialize_initial_params


@dataclasses.dataclass(frozen=True)
class InitialPolicy:
    policy: Policy
    """Without a calibration table, which describes returns that further learning changes."""
    critic: Any
    """From `WarmStartAgent.get_critic`, or None."""

    @classmethod
    def load(cls, source: object) -> Self:
        """`source` is a `Policy`, or a path that `steelyard.load` accepts."""
        if not isinstance(source, Policy | str | os.PathLike):
            raise SteelyardError(
                "initial_policy must be a Policy, such as run.policy, or the path of a run "
                f"directory or of a saved Learner, not {source!r:.200}."
            )
        policy = source if isinstance(source, Policy) else load_policy(Path(source))
        if policy.config.architecture_options is None:
            raise SteelyardError(
                f"initial_policy was trained with {policy.config.name}, which cannot continue from "
                "a policy alone; cn, cac and ppo can. Use steelyard.resume or Learner.load to "
                "continue from its whole state, or omit initial_policy."
            )
        critic = None if isinstance(source, Policy) else _load_critic(Path(source), policy)
        params = policy.controller.policy_fn, policy.return_scale
        return cls(Policy(policy.config, policy.run_spec, policy.spaces, *params), critic)

    @property
    def warm_start(self) -> WarmStart:
        return "policy" if self.critic is None else "policy_and_critic"

    def resolve_gamma(self, requested: float | None) -> tuple[Self, float]:
        """Return the run's gamma, and drop the critic if its values are for another one."""
        if requested is None or requested == self.policy.gamma:
            return self, self.policy.gamma
        return dataclasses.replace(self, critic=None), requested

    @contextmanager
    def inherit_objectives(
        self, requested: ObjectivesArgument | None
    ) -> Iterator[ObjectivesArgument]:
        """Yield the run's objectives. If they are the policy's, an error in the block says so."""
        if requested is not None:
            yield requested
            return
        try:
            yield self.policy.objective_specs
        except SteelyardError as error:
            error.args = (f"{error} initial_policy set objectives={list(self.policy.objectives)}.",)
            raise

    def inherit_config(
        self, agent: str | AgentConfig | None, options: Mapping[str, Any]
    ) -> AgentConfig:
        """Return the config for `agent`, with the policy's architecture but without `options`.

        The policy's other options were chosen for its own run, so they are not inherited.
        """
        trained = self.policy.config
        config = registry.make_config(
            trained.name if agent is None else agent, self.policy.spaces.is_discrete
        )
        if config.name != trained.name:
            raise SteelyardError(
                f"agent is {config.name}, but initial_policy was trained with {trained.name}. "
                "Omit agent, or omit initial_policy."
            )
        architecture = {name: getattr(trained, name) for name in trained.architecture_options or ()}
        for name, expected in architecture.items():
            value = options.get(name, getattr(config, name))
            is_given = name in options or value != getattr(type(config), name, None)
            if is_given and not np.array_equal(value, expected):
                raise SteelyardError(
                    f"{name}={value!r} differs from {name}={expected!r} of initial_policy, whose "
                    f"architecture cannot change. Omit {name}, or omit initial_policy."
                )
        return config.replace(**architecture)

    def match_spaces(self, spaces: Spaces) -> Spaces:
        """Return `spaces` with the policy's observation encoding, or raise if they do not fit."""
        trained = self.policy.spaces
        spaces = dataclasses.replace(spaces, flattens_frame_stack=trained.flattens_frame_stack)
        # A simulator's parameters often set its observation bounds, which no network reads.
        if _describe_observations(spaces) == _describe_observations(trained):
            trained = dataclasses.replace(trained, observation_space=spaces.observation_space)
        try:
            trained.check_compatible(spaces)
        except SteelyardError as error:
            raise SteelyardError(f"initial_policy does not fit. {error}") from None
        expected, actual = (_describe_objectives(x.objective_specs) for x in (trained, spaces))
        if actual != expected:
            raise SteelyardError(
                f"initial_policy has the objectives {expected}, but this run has {actual}. Omit "
                "objectives, or give the same names and directions in the same order."
            )
        if trained.has_action_masks and not spaces.has_action_masks:
            raise SteelyardError(
                "initial_policy was trained with action masks, so it has not learned the values "
                "of forbidden actions. Provide the masks, or omit initial_policy."
            )
        is_enumerated = spaces.is_discrete and len(spaces.category_counts) > 1
        if is_enumerated and spaces.has_action_masks and not trained.has_action_masks:
            raise SteelyardError(
                "initial_policy was trained without action masks, which cannot be added for "
                f"{spaces.action_space!s:.300}. Remove the masks, or omit initial_policy."
            )
        return spaces

    def to_arrays(self) -> Arrays:
        """The arrays that `init_runner_state` takes as `initial_params`."""
        return serialize_initial_params(self.policy.controller.policy_fn, self.critic)


def _load_critic(path: Path, policy: Policy) -> Any:
    """The critic in the training state that was stored with `policy`; None if there is none."""
    agent = cast(WarmStartAgent, registry.build_agent(policy.config, policy.run_spec))
    if jax.eval_shape(lambda: agent.get_critic(agent.init(jax.random.key(0)))) is None:
        return None
    try:
        if (arrays := _load_training_state(RunDirectory(path))) is None:
            return None
        state = init_runner_state(agent, 0, arrays).agent
    except SteelyardError as error:
        warnings.warn(
            f"The critic of initial_policy cannot be read, so a new one is fitted. {error}",
            stacklevel=1,
        )
        return None
    # Validation may have returned an early snapshot, whose values are in other units.
    if not np.array_equal(agent.get_return_scale(state), policy.return_scale):
        return None
    return jax.tree.map(np.array, agent.get_critic(state))


def _load_training_state(source: RunDirectory) -> Arrays | None:
    if source.path.is_file():
        description, arrays = read_policy_file(source.path)
        return arrays if "learner" in description else None
    checkpoint = source.load_checkpoint()
    return checkpoint.arrays if checkpoint else None


def _describe_observations(spaces: Spaces) -> tuple[Any, ...]:
    def remove_bounds(node: dict[str, Any]) -> dict[str, Any]:
        fields = {key: value for key, value in node.items() if key not in ("low", "high")}
        return fields | {"parts": list(map(remove_bounds, node.get("parts", ())))}

    return spaces.observation_shape, remove_bounds(spaces.to_json()["observation_space"])


def _describe_objectives(specs: tuple[Objective, ...]) -> list[str]:
    return [f"{spec.direction} {spec.name}" for spec in specs]
