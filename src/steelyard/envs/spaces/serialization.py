"""Gymnasium spaces as JSON, so that a stored policy needs no environment."""

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from steelyard.envs.spaces.observations import MAX_OBSERVATION_SIZE
from steelyard.errors import SteelyardError


def space_to_json(space: Space) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        if not all(isinstance(key, str | int) for key in space.spaces):
            raise SteelyardError(
                f"Cannot store the keys of {space!s:.300} with a policy. Use strings or integers."
            )
        # Lists, because the order determines the flat layout and JSON writers may sort keys.
        parts = [space_to_json(part) for part in space.spaces.values()]
        return {"type": "Dict", "keys": list(space.spaces), "parts": parts}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "parts": [space_to_json(part) for part in space.spaces]}

    common = {"shape": [int(length) for length in space.shape or ()], "dtype": str(space.dtype)}
    if isinstance(space, spaces.Box):
        return {
            "type": "Box",
            "low": _pack_array(space.low),
            "high": _pack_array(space.high),
        } | common
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start), "shape": []}
    if isinstance(space, spaces.MultiDiscrete):
        counts, start = _pack_array(space.nvec), _pack_array(space.start)
        return {"type": "MultiDiscrete", "n": counts, "start": start} | common
    return {"type": "MultiBinary"} | common


def space_from_json(data: dict[str, Any]) -> Space:
    """Malformed data raises ValueError, TypeError or LookupError, before anything is allocated."""
    if _count_components(data) > MAX_OBSERVATION_SIZE:
        raise ValueError(f"a space has more than {MAX_OBSERVATION_SIZE:,} components")

    def unpack_array(name: str) -> np.ndarray:
        if np.dtype(data["dtype"]).kind not in "fiub":
            raise TypeError(f"{data['dtype']!r} is not a numeric dtype")
        return np.broadcast_to(np.array(data[name], data["dtype"]), data["shape"]).copy()

    match data["type"]:
        case "Dict":
            parts = map(space_from_json, data["parts"])
            return spaces.Dict(list(zip(data["keys"], parts, strict=True)))
        case "Tuple":
            return spaces.Tuple(map(space_from_json, data["parts"]))
        case "Box":
            return spaces.Box(unpack_array("low"), unpack_array("high"), dtype=data["dtype"])
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(
                unpack_array("n"), data["dtype"], start=unpack_array("start")
            )
        case "MultiBinary":
            shape = data["shape"]
            return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
    raise ValueError(f"{data['type']!r} is not a type of space")


def _count_components(data: dict[str, Any]) -> int:
    if data["type"] in ("Dict", "Tuple"):
        return sum(map(_count_components, data["parts"]))
    return math.prod(max(int(length), 1) for length in data["shape"])


def _pack_array(array: np.ndarray) -> Any:
    """Nested lists that broadcast back to the array, with infinities as text."""
    for axis in range(array.ndim):
        if array.size and (array == array.take([0], axis)).all():
            array = array.take([0], axis)
    return np.where(np.isinf(array), array.astype(str), array.astype(object)).tolist()
