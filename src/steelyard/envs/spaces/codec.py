"""`Spaces`: converts and validates observations, actions and masks."""

import functools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import gymnasium
import numpy as np

from steelyard.envs.spaces.actions import (
    CATEGORICAL_SPACES,
    ContinuousActions,
    DiscreteActions,
    can_enumerate,
)
from steelyard.envs.spaces.factored_actions import FactoredActions
from steelyard.envs.spaces.objectives import get_names, get_reward_specs, parse_objectives
from steelyard.envs.spaces.observations import (
    CONVERSION_ERRORS,
    Writer,
    find_image_axes,
    make_observation_encoder,
)
from steelyard.envs.spaces.serialization import space_from_json, space_to_json
from steelyard.envs.spaces.values import format_step_suffix
from steelyard.errors import SteelyardError
from steelyard.objectives import Objective, get_stored_specs, specs_to_json
from steelyard.preferences.weights import make_default_names
from steelyard.specs import RunSpec, WarmStart


@dataclass(frozen=True, eq=False)
class Spaces:
    """An environment's spaces and objectives. Hashable, and compared by value."""

    observation_space: gymnasium.Space
    action_space: gymnasium.Space
    objectives: tuple[str, ...]
    angles: tuple[int, ...] = ()
    has_action_masks: bool = False
    declared_objectives: tuple[str, ...] | None = None
    """The environment's own names for the reward's components, if `objectives` overrides them."""
    flattens_frame_stack: bool = False
    """Whether a frame stack is encoded as a flat vector: true if the JSON lacks `frame_stack`."""
    objective_specs: tuple[Objective, ...] = ()
    """One for each of `objectives`; by default, maximized components of the reward."""

    def __post_init__(self) -> None:
        # Unsupported spaces raise at construction, not at first use.
        _ = self._observation_encoder, self._action_decoder
        specs = parse_objectives(self.objectives)
        object.__setattr__(self, "objectives", get_names(specs))
        object.__setattr__(self, "objective_specs", tuple(self.objective_specs) or specs)
        if get_names(self.objective_specs) != self.objectives:
            raise ValueError(f"objective_specs must have the names {self.objectives}")
        object.__setattr__(
            self, "has_action_masks", bool(self.has_action_masks) and self.supports_masks
        )
        box_size = 0 if self.has_factored_actions else self.action_size
        if not set(self.angles) <= set(range(box_size)):
            raise SteelyardError(
                f"angular_actions={self.angles!r} must list indices of components in a Box "
                f"action, and the action space is {self.action_space}."
            )
        object.__setattr__(self, "angles", tuple(map(int, self.angles)))
        if self.declared_objectives is not None:
            names = get_names(parse_objectives(self.declared_objectives))
            count = len(self.reward_objectives)
            is_renamed = len(names) == count and names not in (
                self.reward_objectives,
                make_default_names(count),
            )
            object.__setattr__(self, "declared_objectives", names if is_renamed else None)
        _ = self._canonical_json

    @functools.cached_property
    def _observation_encoder(self) -> tuple[tuple[int, ...], Writer]:
        return make_observation_encoder(self.observation_space, self.image_axes)

    @functools.cached_property
    def image_axes(self) -> tuple[int, ...] | None:
        """The transposition that puts an image's height and width first; None for no image."""
        return find_image_axes(self.observation_space, not self.flattens_frame_stack)

    @functools.cached_property
    def _action_decoder(self) -> DiscreteActions | ContinuousActions | FactoredActions:
        space = self.action_space
        if isinstance(space, gymnasium.spaces.Box):
            return ContinuousActions(space)
        if isinstance(space, gymnasium.spaces.Discrete) or (
            isinstance(space, CATEGORICAL_SPACES) and can_enumerate(space)
        ):
            return DiscreteActions(space)
        return FactoredActions(space)

    @functools.cached_property
    def _canonical_json(self) -> str:
        return json.dumps(self.to_json())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spaces) and self._canonical_json == other._canonical_json

    def __hash__(self) -> int:
        return hash(self._canonical_json)

    def __reduce__(self) -> tuple[Any, ...]:
        return Spaces.from_json, (self.to_json(),)

    @property
    def reward_objectives(self) -> tuple[str, ...]:
        """The names of the reward's components; empty if every objective is read from `info`."""
        return get_names(get_reward_specs(self.objective_specs))

    @property
    def observation_shape(self) -> tuple[int, ...]:
        return self._observation_encoder[0]

    @property
    def has_image_observations(self) -> bool:
        return len(self.observation_shape) == 3

    @property
    def is_discrete(self) -> bool:
        return self._action_decoder.count > 0

    @property
    def has_factored_actions(self) -> bool:
        """True for a Dict, a Tuple, and a MultiDiscrete or MultiBinary too large to enumerate."""
        return self.factored_actions is not None

    @property
    def factored_actions(self) -> FactoredActions | None:
        decoder = self._action_decoder
        return decoder if isinstance(decoder, FactoredActions) else None

    @property
    def category_counts(self) -> tuple[int, ...]:
        return self._action_decoder.category_counts

    @property
    def supports_masks(self) -> bool:
        return self.is_discrete or bool(self.category_counts)

    @property
    def zero_action(self) -> np.ndarray:
        """The vector action whose components are nearest to 0 in the environment's units."""
        assert not isinstance(self._action_decoder, DiscreteActions)
        return self._action_decoder.zero_action

    @property
    def action_count(self) -> int:
        return self._action_decoder.count

    @property
    def action_size(self) -> int:
        return self._action_decoder.size

    @functools.cached_property
    def mask_size(self) -> int:
        return self.make_run_spec(gamma=1).mask_size

    def make_run_spec(
        self,
        *,
        gamma: float,
        num_envs: int = 1,
        steps: int | None = None,
        has_external_weights: bool = False,
        warm_start: WarmStart | None = None,
    ) -> RunSpec:
        return RunSpec(
            observation_shape=self.observation_shape,
            objective_count=len(self.objectives),
            gamma=gamma,
            action_count=self._action_decoder.count,
            action_size=self._action_decoder.size,
            angles=self.angles,
            category_counts=self.category_counts,
            has_action_masks=self.has_action_masks,
            num_envs=num_envs,
            steps=steps,
            has_external_weights=has_external_weights,
            warm_start=warm_start,
        )

    def encode_observation(self, observation: Any, step: int | None = None) -> np.ndarray:
        """A new flat float32 array, or a uint8 image. Values that overflow become infinite."""
        encoded = np.empty(
            self.observation_shape, np.uint8 if self.has_image_observations else np.float32
        )
        with np.errstate(over="ignore"):
            self.encode_observation_into(observation, encoded, step)
        return encoded

    def encode_observation_into(
        self, observation: Any, out: np.ndarray, step: int | None = None
    ) -> None:
        try:
            self._observation_encoder[1](observation, out)
        except CONVERSION_ERRORS as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise SteelyardError(
                f"The observation{format_step_suffix(step)} does not fit the observation space "
                f"{self.observation_space!s:.300}: {cause}. It was {observation!r:.200}."
            ) from None

    def to_env_action(self, action: Any) -> Any:
        """Maps to the environment's indices or range. Takes NumPy or JAX arrays, batched or not."""
        (values,) = self.to_part_values(action)
        return values

    def to_part_values(self, action: Any) -> list[Any]:
        """Like `to_env_action`, for any space: one array for each of `find_parts(action_space)`."""
        if isinstance(self._action_decoder, FactoredActions):
            return self._action_decoder.to_part_values(action)
        return [self._action_decoder.to_env_action(action)]

    def find_nearest_allowed(self, action: Any, mask: np.ndarray) -> Any:
        """The agent's `action` if the parsed `mask` allows it, and otherwise the nearest one."""
        if not len(mask):
            return action
        if self.factored_actions:
            return self.factored_actions.find_nearest_allowed(action, mask)
        if mask[action]:
            return action
        allowed = np.flatnonzero(mask)
        return allowed[np.abs(allowed - action).argmin()]

    def decode_action(self, action: Any) -> Any:
        """Converts an agent's action to an element of the action space."""
        return self.decode_actions(np.asarray(action)[None])[0]

    def decode_actions(self, actions: np.ndarray, step: int | None = None) -> Sequence[Any]:
        self.require_finite_actions(actions, step)
        return self._action_decoder.to_space_elements(actions)

    def require_finite_actions(self, actions: np.ndarray, step: int | None) -> None:
        if not self.is_discrete and np.isnan(actions).any():
            raise SteelyardError(
                f"The agent's action{format_step_suffix(step)} is NaN, so it was not executed. "
                "Learning has diverged: train again with a lower learning rate."
            )

    def parse_mask(
        self, raw_mask: Any, is_done: bool = False, step: int | None = None
    ) -> np.ndarray:
        """A boolean array of length `mask_size`. A `raw_mask` of None allows every action.

        If `is_done`, a mask that allows no action is accepted, and treated as None.
        """
        if raw_mask is None or not self.has_action_masks:
            return np.ones(self.mask_size, bool)
        assert not isinstance(self._action_decoder, ContinuousActions)
        try:
            allowed = self._action_decoder.parse_mask(raw_mask)
        except CONVERSION_ERRORS as error:
            unit = "value of each discrete component" if self.has_factored_actions else "action"
            raise SteelyardError(
                f"The action mask{format_step_suffix(step)} does not fit {self.action_space}: "
                f"{error}. Use 1 for each allowed {unit} and 0 for each other one. It was "
                f"{raw_mask!r:.200}."
            ) from None
        factored = self.factored_actions
        if factored.has_allowed_action(allowed) if factored else allowed.any():
            return allowed
        if is_done:
            return np.ones_like(allowed)
        raise SteelyardError(
            f"The action mask{format_step_suffix(step)} allows no action, yet the episode has not "
            "ended. Allow at least one action, or end the episode there."
        )

    def check_compatible(self, other: Spaces) -> None:
        """Raises unless a policy with these spaces can act in an environment with `other`."""
        own_json, other_json = self.to_json(), other.to_json()
        has_same_spaces = all(
            own_json[key] == other_json[key] for key in ("observation_space", "action_space")
        )
        if not has_same_spaces or self._describe_objectives() != other._describe_objectives():
            raise SteelyardError(
                f"The policy was trained with {self._describe()}, but this environment has "
                f"{other._describe()}. Use the environment that it was trained on, or train a new "
                "policy."
            )
        trained = self.declared_objectives or self.reward_objectives
        declared = other.declared_objectives or other.reward_objectives
        if declared in (trained, self.reward_objectives, make_default_names(len(declared))):
            return
        for expected in (trained, self.reward_objectives):
            if any(name in expected and name != expected[i] for i, name in enumerate(declared)):
                raise SteelyardError(
                    f"The policy was trained with the objectives in the order {list(expected)}, "
                    f"but this environment has them in the order {list(declared)}. Reorder its "
                    "objectives and the components of its reward, or train a new policy."
                )

    def _describe(self) -> str:
        return (
            f"observations {self.observation_space!s:.500}, actions {self.action_space!s:.500} "
            f"and {self._describe_objectives()}"
        )

    def _describe_objectives(self) -> str:
        info_count = len(self.objectives) - len(self.reward_objectives)
        suffix = f" ({info_count} from info)" if info_count else ""
        return f"{len(self.objectives)} objectives{suffix}"

    def to_json(self) -> dict[str, Any]:
        data: dict[str, Any] = {
            "observation_space": space_to_json(self.observation_space),
            "action_space": space_to_json(self.action_space),
            "objectives": list(self.objectives),
            "angles": list(self.angles),
            "masked": self.has_action_masks,
        }
        if self.objective_specs != tuple(map(Objective, self.objectives)):
            data["objective_specs"] = specs_to_json(self.objective_specs)
        if self.declared_objectives:
            data["declared_objectives"] = list(self.declared_objectives)
        if (
            self.has_image_observations
            and find_image_axes(self.observation_space, allow_stacks=False) is None
        ):
            data["frame_stack"] = True
        return data

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        try:
            return cls(
                space_from_json(data["observation_space"]),
                space_from_json(data["action_space"]),
                data["objectives"],
                data["angles"],
                data["masked"],
                data.get("declared_objectives"),
                flattens_frame_stack=not data.get("frame_stack"),
                objective_specs=get_stored_specs(data),
            )
        except (*CONVERSION_ERRORS, AssertionError, OverflowError, RecursionError) as error:
            raise SteelyardError(f"The stored spaces are damaged: {error!r:.200}.") from None
