"""The deployed side of export.py: replays recorded calls with onnxruntime and NumPy alone."""

import json
import sys
import time

import numpy as np
import onnxruntime


def main() -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(sys.argv[1], options)
    calls = dict(np.load(sys.argv[2]))
    initial_memory = {
        node.name: np.zeros((1, node.shape[1]), np.float32)
        for node in session.get_inputs()
        if node.name == "memory"
    }
    feeds, times, differences = {}, [], []
    for index, expected in enumerate(calls["action"]):
        feeds |= initial_memory if calls["is_first"][index] else {}
        feeds |= {name: calls[name][index][None] for name in ("observation", "weights")}
        start_time = time.perf_counter()
        action, *memory, valid = session.run(None, feeds)
        times.append(time.perf_counter() - start_time)
        if not valid[0]:
            raise ValueError(f"The model returned valid=False for recorded call {index}.")
        feeds |= zip(initial_memory, memory, strict=True)
        differences.append(float(np.abs(action[0] - expected).max()))
    equal_count = sum(difference <= 1e-4 for difference in differences)
    print(
        json.dumps(
            {"seconds": np.median(times), "equal": equal_count, "difference": max(differences)}
        )
    )


if __name__ == "__main__":
    main()
