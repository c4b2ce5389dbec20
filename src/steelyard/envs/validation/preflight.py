"""The requirements of a new run on its environment, beyond those of a stored policy."""

import dataclasses
import warnings

from steelyard.envs.batched.inspection import DECLARE_MODE_REMEDY
from steelyard.envs.factory import EnvFactory
from steelyard.envs.spaces.codec import Spaces
from steelyard.envs.spaces.masks import MaskReader
from steelyard.envs.spaces.objectives import MAX_OBJECTIVES
from steelyard.envs.validation.stateful_wrappers import find_wrapper_with_running_statistics
from steelyard.errors import SteelyardError
from steelyard.objectives import ObjectivesArgument


def prepare_new_run(factory: EnvFactory, objectives: ObjectivesArgument | None = None) -> Spaces:
    """Returns the spaces to train with, with masks detected under every convention.

    After this call, a mask that `step` returns but `reset` does not is an error.
    """
    spaces = factory.infer_spaces(objectives)
    if len(spaces.objectives) > MAX_OBJECTIVES:
        raise SteelyardError(
            f"The environment has {len(spaces.objectives)} objectives, and the limit is "
            f"{MAX_OBJECTIVES}. Sum related ones with a gymnasium.RewardWrapper."
        )
    if factory.compiled is not None:
        return spaces
    if factory.info_mask_keys or MaskReader(factory.first_instance).has_source_besides_info:
        if spaces.has_factored_actions and not spaces.supports_masks:
            raise SteelyardError(
                f"The environment has an action mask, but {spaces.action_space!s:.300} has no "
                "discrete part to apply it to. Remove the mask, or make the masked part Discrete."
            )
        spaces = dataclasses.replace(spaces, has_action_masks=True)
    if name := find_wrapper_with_running_statistics(factory, spaces):
        raise SteelyardError(
            f"The wrapper {name} has running statistics, which are not stored with the policy, "
            "so a new instance would return different observations or rewards than in training. "
            "Remove it: Steelyard normalizes both itself. Or freeze its statistics, with "
            "update_running_mean=False."
        )
    if (row_env := factory.row_env) and row_env.stepper.mode is None:
        warnings.warn(
            f"{factory.label} declares no autoreset mode, so next-step autoreset is assumed. "
            + DECLARE_MODE_REMEDY,
            stacklevel=1,
        )
    factory.rejects_late_masks = True
    return spaces
