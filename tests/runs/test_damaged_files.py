"""Loading a damaged run returns the original data or raises an error that names the file."""

import resource
import shutil
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import steelyard
from steelyard import SteelyardError
from steelyard.storage import serialization
from steelyard.storage.run_directory import (
    CHECKPOINT_FILENAME,
    EPISODES_FILENAME,
    FRONT_FILENAME,
    POLICY_FILENAME,
    SETTINGS_FILENAME,
    RunDirectory,
)
from tests.runs.small_runs import resume_small_run, train_small_run

FILENAMES = [
    SETTINGS_FILENAME,
    POLICY_FILENAME,
    CHECKPOINT_FILENAME,
    EPISODES_FILENAME,
    FRONT_FILENAME,
]
FAST_SETTINGS = settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


@pytest.fixture(scope="module")
def original_path(tmp_path_factory):
    return train_small_run(tmp_path_factory.mktemp("original"), evaluate=True, report=False).out


@contextmanager
def copy_with_memory_limit(original_path):
    limits = resource.getrlimit(resource.RLIMIT_AS)
    limit = psutil.Process().memory_info().vms + 2**30
    with tempfile.TemporaryDirectory() as temporary_directory:
        resource.setrlimit(resource.RLIMIT_AS, (limit, limits[1]))
        try:
            yield Path(shutil.copytree(original_path, Path(temporary_directory, "run")))
        finally:
            resource.setrlimit(resource.RLIMIT_AS, limits)


def load_all_files(path):
    run_directory = RunDirectory(path)
    arrays = run_directory.load_checkpoint().arrays | run_directory.load_policy().arrays
    return (
        run_directory.load_settings(),
        run_directory.load_front().to_json(),
        run_directory.load_episodes().to_table().tolist(),
        {name: array.tobytes() for name, array in arrays.items()},
    )


@settings(FAST_SETTINGS, max_examples=200)
@given(
    name=st.sampled_from(FILENAMES),
    damage=st.sampled_from(["truncate", "flip", "reorder", "foreign", "inflate"]),
    offset_fraction=st.floats(0.01, 0.99),
    bit=st.integers(0, 7),
)
def test_altered_bytes_are_detected(original_path, name, damage, offset_fraction, bit):
    with copy_with_memory_limit(original_path) as copy_path:
        content = (copy_path / name).read_bytes()
        offset = int(offset_fraction * len(content))
        head, tail = content[:offset], content[offset:]
        altered = {
            "truncate": head,
            "flip": head + bytes([tail[0] ^ 1 << bit]) + tail[1:],
            "reorder": tail + head,
            "foreign": [b"", b"[]", b"{}", b"[" * 10**5, b"\xff" * 64, b"null", b"a,b\n", b"1"][
                bit
            ],
            "inflate": content,
        }
        (copy_path / name).write_bytes(altered[damage])
        if damage == "inflate":
            with (copy_path / name).open("rb+") as file:
                file.truncate(2 ** (31 + bit))  # Sparse, so it uses no disk space.
        try:
            loaded = load_all_files(copy_path)
        except SteelyardError as error:
            assert name in str(error)
        else:
            assert loaded == load_all_files(original_path)


def iterate_key_paths(data, path=()):
    children = data.items() if isinstance(data, dict) else enumerate(data)
    for key, value in children:
        yield (*path, key)
        if isinstance(value, dict | list):
            yield from iterate_key_paths(value, (*path, key))


@FAST_SETTINGS
@given(
    name=st.sampled_from([SETTINGS_FILENAME, POLICY_FILENAME]),
    value=st.sampled_from([None, -1, 2**40, 10**30, "os:abort", [], {}, [2**31, 2**31]]),
    data_strategy=st.data(),
)
def test_out_of_range_values_with_a_valid_checksum(original_path, name, value, data_strategy):
    with copy_with_memory_limit(original_path) as copy_path:
        path = copy_path / name
        data, arrays = (
            serialization.load_safetensors(path)
            if name == POLICY_FILENAME
            else (serialization.load_json(path), {})
        )
        # The fake agent, unlike the real ones, sets no bounds on its options.
        *parents, key = data_strategy.draw(
            st.sampled_from([p for p in iterate_key_paths(data) if "options" not in p])
        )
        container = data
        for parent in parents:
            container = container[parent]
        container[key] = value
        serialization.save_safetensors(
            path, data, arrays
        ) if name == POLICY_FILENAME else serialization.save_json(path, data)
        with suppress(SteelyardError):
            assert steelyard.load(copy_path).objectives == ("left", "right")
            assert resume_small_run(copy_path).steps == 1000


@settings(FAST_SETTINGS, max_examples=20)
@given(name=st.sampled_from([POLICY_FILENAME, CHECKPOINT_FILENAME]), data_strategy=st.data())
def test_wrong_shapes_with_a_valid_checksum(original_path, name, data_strategy):
    with copy_with_memory_limit(original_path) as copy_path:
        data, arrays = serialization.load_safetensors(copy_path / name)
        array_name = data_strategy.draw(
            st.sampled_from(sorted(a for a in arrays if "episode_statistics" not in a))
        )
        arrays[array_name] = np.zeros((3, *arrays[array_name].shape), arrays[array_name].dtype)
        serialization.save_safetensors(copy_path / name, data, arrays)
        with pytest.raises(SteelyardError, match=name):
            steelyard.load(copy_path)
            resume_small_run(copy_path)


@pytest.mark.parametrize("option", [{"capacity": 2**30}, {"hidden": [16_384] * 16}])
def test_a_stored_agent_too_large_for_memory_is_refused(original_path, option):
    with copy_with_memory_limit(original_path) as copy_path:
        run_directory = RunDirectory(copy_path)
        run_directory.save_settings(
            run_directory.load_settings() | {"agent": "cn", "options": option}
        )
        with pytest.raises(SteelyardError, match=CHECKPOINT_FILENAME):
            resume_small_run(copy_path)


@pytest.mark.parametrize("env_id", ["payload:Anything-v0", "payload.py:make"])
def test_stored_settings_cannot_execute_code(original_path, tmp_path, monkeypatch, env_id):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("payload.py").write_text("open('ran', 'w').close()")
    run_directory = RunDirectory(shutil.copytree(original_path, tmp_path / "run"))
    run_directory.save_settings(
        run_directory.load_settings() | {"env_factory": {"id": env_id}, "env": env_id}
    )
    with pytest.raises(SteelyardError, match="--env"):
        resume_small_run(run_directory.path, env=None)
    assert not Path("ran").exists()
