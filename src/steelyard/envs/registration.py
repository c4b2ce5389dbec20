"""Gymnasium ids for the built-in environments. Registering them imports none of their code."""

# The entry point and these keyword arguments are part of the environment digests that runs store.
_KWARGS_BY_NAME: dict[str, dict[str, object]] = {
    "Minecart-v0": {"rules": "steelyard.envs.minecart:Minecart"},
    "MinecartDeterministic-v0": {"rules": "steelyard.envs.minecart:Minecart", "noise": False},
    "MinecartPixels-v0": {"rules": "steelyard.envs.minecart:Minecart", "pixels": True},
    "DeepSeaTreasure-v0": {"rules": "steelyard.envs.deep_sea:DeepSeaTreasure"},
    "Landmarks-v0": {"rules": "steelyard.envs.landmarks:Landmarks"},
}


def register_envs() -> None:
    """Adds the `steelyard/...` ids to Gymnasium's registry, unless they are registered."""
    import gymnasium  # `import steelyard` imports this module, and must not import Gymnasium.

    for name, kwargs in _KWARGS_BY_NAME.items():
        if f"steelyard/{name}" not in gymnasium.registry:
            gymnasium.register(
                f"steelyard/{name}",
                entry_point="steelyard.envs.adapter:make_registered",
                kwargs=kwargs,
                disable_env_checker=True,  # The checker expects a scalar reward.
            )
