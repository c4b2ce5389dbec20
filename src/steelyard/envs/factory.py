"""One interface to every kind of `env` argument."""

import contextlib
import functools
import inspect
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from steelyard.envs.batched.row_env import RowEnv
from steelyard.envs.global_random import use_private_rng
from steelyard.envs.gymnasium_api import reset_env, unpack_step_result
from steelyard.envs.instances import InstanceStore, get_old_gym_hint
from steelyard.envs.jax_targets import adapt_jax_target
from steelyard.envs.kwargs import (
    accepts_kwargs,
    find_keyword_error,
    is_env_instance,
    parse_env_kwargs,
)
from steelyard.envs.loading import (
    find_registered_spec,
    get_working_directory,
    is_bundled,
    load_env_target,
    resolve_env_name,
)
from steelyard.envs.ownership import ENV_TYPES
from steelyard.envs.spaces.codec import Spaces
from steelyard.envs.spaces.masks import MASK_KEYS, MaskReader, find_observation_key
from steelyard.envs.spaces.objectives import (
    find_valid_declaration,
    get_names,
    get_reward_specs,
    parse_objectives,
    resolve_objectives,
)
from steelyard.envs.spaces.rewards import RewardReader, infer_reward_size
from steelyard.envs.wrappers import find_attribute, get_max_episode_steps, list_layers
from steelyard.errors import SteelyardError
from steelyard.objectives import Objective, ObjectivesArgument
from steelyard.preferences.weights import make_default_names

if TYPE_CHECKING:
    from steelyard.envs.compiled import CompiledEnv


class EnvRequiredError(SteelyardError):
    """The run's environment is user code, which loading a run never executes."""


class UnknownObjectivesError(SteelyardError):
    """Neither the environment nor the caller declares the objectives."""


class EnvFactory:
    """Wraps an id, an instance, a function, "module:callable" or "file.py:callable".

    The factory owns the instances in this process, and successive `EnvPool`s reuse them. A factory
    constructed from another factory has the same state and instances. `env_kwargs` go to
    `gymnasium.make` for an id, and otherwise to the class or function. So do `default_kwargs`,
    unless `env` takes no arguments.
    """

    def __init__(
        self,
        env: Any,
        env_kwargs: Mapping[str, Any] | None = None,
        default_kwargs: Mapping[str, Any] | None = None,
    ) -> None:
        if isinstance(env, EnvFactory):
            if env_kwargs:
                raise SteelyardError("env_kwargs cannot apply to an existing EnvFactory.")
            self.__dict__ = env.__dict__
            return
        self.argument: Any = env
        self.label = env if isinstance(env, str) else _get_label(env)
        # Both are read before the user's code runs, since it may change the working directory.
        self.working_directory = get_working_directory()
        self.resolved_argument: Any = resolve_env_name(env) if isinstance(env, str) else env
        self.target: Any = load_env_target(self.resolved_argument) if isinstance(env, str) else env
        self.env_kwargs = parse_env_kwargs(env_kwargs, self.target, self.label)
        if default_kwargs and accepts_kwargs(self.target):
            self.env_kwargs = {**default_kwargs, **self.env_kwargs}
        self.stored_kwargs: Any = None
        """The cache of `stored_kwargs.describe_kwargs`."""
        if not isinstance(self.target, EnvSpec) and not is_env_instance(self.target):
            _validate_factory_function(self.target, self.env_kwargs, self.label)
        self.store = InstanceStore(adapt_jax_target(self.target), self.label, self.env_kwargs)
        self._closed_instance: gymnasium.Env | None = None
        self.info_mask_keys: set[str] | None = None
        """The keys under which `infer_spaces` found a mask in `info`."""
        self.rejects_late_masks = False
        """Whether a mask in `info` is an error, not a warning, when the spaces have no masks."""
        self.checked_for_interference: set[str] = set()
        """The layouts, "in_process" or "across_processes", that passed the interference check."""
        self._probed_specs: dict[tuple[Objective, ...] | None, tuple[Objective, ...]] = {}
        """The results of `_probe_env` that included a step, by its argument."""

    def __reduce__(self) -> tuple[Any, ...]:
        state = {name: getattr(self, name) for name in ("argument", "label", "rejects_late_masks")}
        return EnvFactory, (self.resolved_argument, self.env_kwargs), state

    @property
    def is_replicable(self) -> bool:
        """False for an instance, and for a function that is known to return an existing one.

        This never creates a second instance. To choose `num_envs`, use `get_max_num_envs`.
        """
        return self.store.is_replicable()

    def get_max_num_envs(self, requested: int) -> int:
        """`requested`; 1 if there is only one instance; or the `num_envs` of a `VectorEnv`.

        At most `requested` instances are created.
        """
        if row_env := self.row_env:
            return row_env.num_envs
        return (
            requested if requested > 1 and self.store.is_replicable(may_create_second=True) else 1
        )

    @property
    def row_env(self) -> RowEnv | None:
        """`first_instance`, if the environment is a `VectorEnv`."""
        return self.store.find_row_env()

    def check_vector_num_envs(self, num_envs: int | None) -> None:
        """Raises if the environment is a `VectorEnv` that does not have `num_envs` rows."""
        if num_envs is not None and (row_env := self.row_env) and num_envs != row_env.num_envs:
            raise SteelyardError(
                f"Cannot use copies={num_envs} with {self.label}, a vector environment with "
                f"num_envs={row_env.num_envs}. Create it with num_envs={num_envs}, or omit copies "
                "if you passed it."
            )

    @property
    def first_instance(self) -> gymnasium.Env:
        """Instance 0, for reading attributes. After `close_for_workers` it is closed."""
        if self._closed_instance is not None and not self.store.instances:
            return self._closed_instance
        return self.get_open_instance()

    def get_open_instance(self) -> gymnasium.Env:
        """Instance 0, ready to be reset and stepped."""
        self.store.ensure_instances(1)
        return self.store.instances[0].env

    def get_rendering_instance(self) -> gymnasium.Env:
        """Instance 0, in render mode "rgb_array" if supported and the user does not own it."""
        if self.row_env:
            raise SteelyardError(
                f"Cannot animate {self.label}, which is a vector environment. Pass a single "
                "environment with the same spaces."
            )
        if (
            "rgb_array" in self.first_instance.metadata.get("render_modes", ())
            and self.is_replicable
        ):
            if isinstance(self.target, EnvSpec):
                self.close()
                self.store.ensure_instances(1, render_mode="rgb_array")
            self.get_open_instance().unwrapped.render_mode = "rgb_array"
        return self.get_open_instance()

    def close_for_workers(self) -> None:
        """Closes every instance. `first_instance` then returns the closed one, not a new one."""
        self._closed_instance = self.first_instance
        self.store.close()

    def close(self) -> None:
        """Closes every instance that the user does not own. Later use creates new ones."""
        self._closed_instance = None
        self.store.close()

    @functools.cached_property
    def time_limit(self) -> int | None:
        """The declared maximum episode length; the minimum, if several layers declare one."""
        if row_env := self.row_env:
            return row_env.time_limit
        layers = list_layers(self.first_instance)
        limits: list[int | None] = [
            get_max_episode_steps(layer) for layer in layers if isinstance(layer, TimeLimit)
        ]
        base = layers[-1]
        # A TimeLimit wrapper may override the limit that the id was registered with.
        if not limits and isinstance(base.spec, EnvSpec):
            limits.append(base.spec.max_episode_steps)
        limits.append(getattr(getattr(base, "compiled", None), "time_limit", None))
        return min((int(limit) for limit in limits if limit), default=None)

    @functools.cached_property
    def compiled(self) -> CompiledEnv | None:
        """The JAX environment, if running it directly is equivalent to stepping an instance.

        Its rewards ignore the objectives' directions, so run `get_compiled_env` instead.
        """
        if not self.is_replicable or not hasattr(self.first_instance.unwrapped, "compiled"):
            return None
        from steelyard.envs.adapter import GymnasiumAdapter  # Deferred: imports JAX.

        env, limits = self.first_instance, []
        while isinstance(env, gymnasium.Wrapper):
            if type(env) is TimeLimit:
                limits.append(get_max_episode_steps(env))
            elif type(env) not in (OrderEnforcing, PassiveEnvChecker):
                return None
            env = env.env
        if type(env) is GymnasiumAdapter and all(n >= env.compiled.time_limit for n in limits):
            return env.compiled
        return None

    def get_compiled_env(self, spaces: Spaces) -> CompiledEnv | None:
        """`compiled`, with the agent's observations, actions and rewards for `spaces`."""
        if self.compiled is None:
            return None
        from steelyard.envs.encoded_env import encode_env  # Deferred: imports JAX.

        return encode_env(self.compiled, spaces)

    def infer_spaces(
        self, objectives: ObjectivesArgument | None = None, checks_reward: bool = False
    ) -> Spaces:
        """Resets once to detect a mask, and steps once if the objectives need to be verified.

        They do if they are unknown or read from `info`, and with `checks_reward` if the
        environment declares none.

        Only `info["action_mask"]` sets `has_action_masks` here, because no policy may ignore that
        mask. `prepare_new_run` adds the other conventions.
        """
        env = self.first_instance
        specs = resolve_objectives(env, objectives)
        spaces = _make_spaces(env, specs or (Objective("reward"),), has_action_masks=True)
        if (
            specs is None
            or specs != get_reward_specs(specs)
            or (checks_reward and not find_valid_declaration(env))
        ):
            if specs not in self._probed_specs:
                self._probed_specs[specs] = _verify_specs(
                    specs, *self._probe_env(spaces, should_step=True)
                )
            specs = self._probed_specs[specs]
        elif self.info_mask_keys is None and self.compiled is None:
            self._probe_env(spaces, should_step=False)
        return _make_spaces(env, specs, MASK_KEYS[0] in (self.info_mask_keys or ()))

    def require_spaces(self, expected: Spaces, checks_reward: bool = False) -> Spaces:
        """Raises unless a policy with `expected` can run here. Returns this environment's."""
        env, count = self.first_instance, len(expected.reward_objectives)
        declared = find_valid_declaration(env)
        if count and len(get_reward_specs(declared)) not in (0, count):
            expected.check_compatible(_make_spaces(env, declared, has_action_masks=False))
        spaces = self.infer_spaces(expected.objective_specs, checks_reward)
        expected.check_compatible(spaces)
        return spaces

    def _probe_env(self, spaces: Spaces, should_step: bool) -> tuple[Any, dict[str, Any]]:
        """Sets `info_mask_keys`. Returns the step's reward, or else None, and the last `info`."""
        env, reward = self.get_open_instance(), None
        with use_private_rng(0):
            observation, info = reset_env(env, 0)
            keys = {key for key in MASK_KEYS if info.get(key) is not None}
            if should_step:
                mask = (
                    MaskReader(env).read_mask(observation, info)
                    if spaces.has_action_masks
                    else None
                )
                action: Any = 0 if spaces.is_discrete else np.zeros(spaces.action_size)
                action = spaces.find_nearest_allowed(action, spaces.parse_mask(mask))
                action = spaces.decode_action(action)
                _, reward, _, _, info = unpack_step_result(env.step(action))
                keys |= {key for key in MASK_KEYS if info.get(key) is not None}
        self.info_mask_keys = keys
        return reward, info

    def enter_initial_directory(self) -> contextlib.AbstractContextManager[None]:
        """Temporarily restores the working directory from before the environment was created."""
        if self.working_directory in (None, get_working_directory()):
            return contextlib.nullcontext()
        return contextlib.chdir(str(self.working_directory))

    def to_json(self) -> dict[str, str]:
        if isinstance(self.argument, str) and ":" not in self.argument and is_bundled(self.target):
            return {"id": self.argument, "label": self.label}
        return {"label": self.label}

    @classmethod
    def from_json(cls, data: dict[str, Any], **kwargs: Any) -> Self:
        """`kwargs` go to the constructor."""
        env_id = data.get("id")
        spec = (
            find_registered_spec(env_id) if isinstance(env_id, str) and ":" not in env_id else None
        )
        if spec is None or not is_bundled(spec):
            raise EnvRequiredError(
                f"This run's environment, {data.get('label', env_id)!r}, is user code, which "
                "loading a run directory never executes. Pass it again, with env= or --env."
            )
        return cls(env_id, **kwargs)


def get_declared_spaces(
    env: Any,
    objectives: ObjectivesArgument | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
) -> Spaces:
    """The spaces of an environment that must be neither reset nor stepped.

    `env` is anything with `observation_space` and `action_space`, or anything `EnvFactory` accepts.
    """
    if env_kwargs or isinstance(env, type | VectorEnv) or not hasattr(env, "action_space"):
        factory = EnvFactory(env, env_kwargs)
        try:
            return _read_declared_spaces(factory.first_instance, objectives)
        finally:
            factory.close()
    return _read_declared_spaces(env, objectives)


def _read_declared_spaces(env: Any, objectives: ObjectivesArgument | None) -> Spaces:
    specs = resolve_objectives(env, objectives)
    if specs is None:
        raise UnknownObjectivesError(
            "The environment has no reward_space, so its objectives are unknown. "
            "Name them: objectives=['cost', 'wear']."
        )
    space = getattr(env, "observation_space", None)
    return _make_spaces(env, specs, has_action_masks=find_observation_key(space) is not None)


def _verify_specs(
    specs: tuple[Objective, ...] | None, reward: Any, info: Mapping[str, Any]
) -> tuple[Objective, ...]:
    """`specs`, if a step with this `reward` and `info` provides them; by default its components."""
    if specs is None:
        return parse_objectives(make_default_names(infer_reward_size(reward, info)))
    RewardReader(specs).read_quantities(reward, info, None)
    return specs


def _make_spaces(env: Any, specs: tuple[Objective, ...], has_action_masks: bool) -> Spaces:
    for name in ("observation_space", "action_space"):
        if not isinstance(getattr(env, name, None), gymnasium.Space):
            raise SteelyardError(
                f"The environment has no {name}. Set it to a space from gymnasium.spaces."
            )
    is_continuous = isinstance(env.action_space, gymnasium.spaces.Box)
    angles = find_attribute(env, "angular_actions") if is_continuous else None
    angles = () if angles is None else tuple(np.ravel(angles))
    return Spaces(
        env.observation_space,
        env.action_space,
        get_names(specs),
        angles,
        has_action_masks,
        declared_objectives=get_names(get_reward_specs(find_valid_declaration(env))) or None,
        objective_specs=specs,
    )


def _get_label(env: Any) -> str:
    if isinstance(env, EnvSpec):
        return env.id
    if isinstance(env, ENV_TYPES):
        spec = env.unwrapped.spec
        return spec.id if isinstance(spec, EnvSpec) else type(env.unwrapped).__name__
    return getattr(env, "__name__", type(env).__name__)


def _validate_factory_function(target: Any, env_kwargs: Mapping[str, Any], label: str) -> None:
    if not callable(target):
        raise SteelyardError(
            f"Cannot use {target!r:.200} as an environment. Pass a Gymnasium id, one instance of "
            "gymnasium.Env, VectorEnv or steelyard.JaxEnv, or a function that "
            "returns one."
            f"{get_old_gym_hint(target)}"
        )
    signature = inspect.signature(target)
    try:
        signature.bind_partial(**env_kwargs)  # First, since a misspelled name is also missing.
        signature.bind(**env_kwargs)
    except TypeError as error:
        arguments = "with these env_kwargs" if env_kwargs else "without arguments"
        raise find_keyword_error(error, env_kwargs, target, label) or SteelyardError(
            f"Cannot call {label} {arguments}: {error}. "
            "Pass its arguments with env_kwargs= or --env-kwarg NAME=VALUE."
        ) from None
