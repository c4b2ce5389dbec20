"""Renders one episode as a GIF."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import closing
from numbers import Integral
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from PIL import Image

from steelyard.envs.factory import EnvFactory
from steelyard.envs.gymnasium_api import reset_env, unpack_step_result
from steelyard.envs.spaces.masks import MaskReader
from steelyard.errors import SteelyardError
from steelyard.policy.policy import Policy
from steelyard.policy.validation import validate_seed
from steelyard.preferences.weights import parse_weights
from steelyard.storage.atomic import replace_atomically

# Pillow buffers every frame until it saves, so these two limits bound its memory.
MAX_STEPS = 5000
MAX_FRAME_SIZE = (480, 480)
# Browsers slow down any GIF whose frames last less than 20 ms.
MAX_FPS = 50
FINAL_PAUSE_MS = 1000


def animate(
    policy: Policy,
    env: Any,
    weights: Any,
    out: Path | str,
    seed: int = 0,
    max_steps: int = 500,
    *,
    env_kwargs: Mapping[str, Any] | None = None,
) -> Path:
    """Runs one episode and writes it to the GIF file `out`.

    If `env` is an instance, it needs `render_mode="rgb_array"`.
    """
    path = Path(out).expanduser().absolute()
    if path.suffix.lower() != ".gif":
        raise SteelyardError(f"An animation is a GIF: out must end in .gif, not {out}.")
    if not isinstance(max_steps, Integral) or not 1 <= max_steps <= MAX_STEPS:
        raise SteelyardError(f"max_steps must be from 1 to {MAX_STEPS:,}, not {max_steps!r}.")
    validate_seed(seed)
    weights = parse_weights(weights, policy.objectives)
    with closing(EnvFactory(env, env_kwargs)) as env_factory:
        env_factory.require_spaces(policy.spaces, checks_reward=True)
        instance = env_factory.get_rendering_instance()
        # A copy, so that the caller's recurrent state and frame history are unchanged.
        frames = list(_render_episode(copy.copy(policy), instance, weights, seed, max_steps))
    fps = min(instance.metadata.get("render_fps") or 10, MAX_FPS)
    durations = [round(1000 / fps)] * (len(frames) - 1) + [FINAL_PAUSE_MS]
    with replace_atomically(path) as temporary_path:
        frames[0].save(
            temporary_path, save_all=True, append_images=frames[1:], duration=durations, loop=0
        )
    return path


def _render_episode(
    policy: Policy, env: gymnasium.Env, weights: np.ndarray, seed: int, max_steps: int
) -> Iterator[Image.Image]:
    policy.reset()
    observation, info = reset_env(env, int(seed))
    mask_reader = MaskReader(env)
    yield _render_frame(env)
    for _ in range(max_steps):
        mask = info.get("action_mask")  # A policy trained without masks rejects one.
        if (
            policy.spaces.has_action_masks
            and (mask := mask_reader.read_mask(observation, info)) is None
        ):
            mask = policy.spaces.parse_mask(None)
        action = policy.act(observation, weights, mask)
        observation, _, terminated, truncated, info = unpack_step_result(env.step(action))
        yield _render_frame(env)
        if terminated or truncated:
            return


def _render_frame(env: gymnasium.Env) -> Image.Image:
    pixels = env.render() if env.render_mode == "rgb_array" else None
    if not isinstance(pixels, np.ndarray):
        raise SteelyardError(
            f"The environment does not render images (its render_mode is {env.render_mode!r}). "
            'Create it with render_mode="rgb_array", and have its render() return an RGB array.'
        )
    image = Image.fromarray(pixels.astype(np.uint8)).convert("RGB")
    image.thumbnail(MAX_FRAME_SIZE)
    return image.quantize(method=Image.Quantize.FASTOCTREE)
