import functools
import zlib

import pytest

from steelyard import CN, SteelyardError
from steelyard.experiments.jobs.job import Job
from steelyard.experiments.jobs.manifest import MANIFEST_FILENAME, update_manifest
from steelyard.experiments.results import measure_indicators
from steelyard.storage.serialization import load_json, save_json
from tests.experiments.jobs.test_manifest import SECRET, connect, create_run_directory

FORMAT_1_RECORD = {
    **dict.fromkeys(["agent", "steps", "gamma", "weights", "copies", "measure"]),
    **{"seed": 0, "evaluate": True, "curve_points": 0, "version": "0.0.1"},
}


def test_format_1_records_are_redacted_and_reused_only_if_verifiable(tmp_path):
    (script := tmp_path / "site.py").write_text("import numpy\ndef make(): pass\n")
    checksum = f"{zlib.crc32(script.read_bytes()):08x}"
    partial = Job("partial", functools.partial(connect, token=SECRET))
    built_in = Job("id", "fruit-tree-v0", weights=[0.5, 1])
    file = Job("file", f"{script}:make")
    records = {
        "partial": {"env": ["connect 0badf00d", [], {"token": SECRET}]},
        "id": {"env": built_in.env, "weights": ["0.5", 1]},
        "file": {"env": file.env, "env file": checksum},
    }
    save_json(tmp_path / MANIFEST_FILENAME, {k: FORMAT_1_RECORD | v for k, v in records.items()})
    for job in (partial, built_in, file):
        create_run_directory(tmp_path, job)
    with pytest.raises(SteelyardError, match=r"too little.*another directory") as exc_info:
        update_manifest([partial], tmp_path)
    assert SECRET not in f"{exc_info.value} {load_json(tmp_path / MANIFEST_FILENAME)}"
    with pytest.raises(SteelyardError, match="weights has changed"):
        update_manifest([Job("id", built_in.env, weights=[1, 1])], tmp_path)
    for _ in range(2):
        assert update_manifest([built_in, file], tmp_path)[0].startswith("steelyard was version")


def test_a_format_1_record_matches_a_renamed_measure_function(tmp_path):
    def utilities(run):
        return {}

    record = FORMAT_1_RECORD | {"env": "fruit-tree-v0", "measure": "utilities"}
    save_json(tmp_path / MANIFEST_FILENAME, {"built-in": record, "user": record})
    jobs = [
        Job("built-in", "fruit-tree-v0", measure=measure_indicators),
        Job("user", "fruit-tree-v0", measure=utilities),
    ]
    for job in jobs:
        create_run_directory(tmp_path, job)
    with pytest.raises(SteelyardError, match="measure has changed"):
        update_manifest([Job("user", "fruit-tree-v0", measure=connect)], tmp_path)
    assert update_manifest(jobs, tmp_path)[0].startswith("steelyard was version")


def test_a_format_1_record_of_the_paper_preset_is_reused(tmp_path):
    job = Job("run", "fruit-tree-v0", CN.paper())
    options = {"network": "paper", "update_rule": "paper", "hidden": [64] * 3, "periods": []}
    options |= {"normalise": False, "diverse": True, "calibrate": False, "capacity": 100_000}
    options |= {"batch_size": 64, "segment": 1, "warmup_steps": 100, "target_period": 38}
    options |= {"updates_per_step": "0.25", "learning_rate": "0.02", "final_rate_share": "1.0"}
    options |= {"target_rate": "1.0", "exploration_share": "0.1", "final_exploration": "0.05"}
    options |= dict.fromkeys(["action_gap", "holding", "rehearsal"], "0.0")
    record = FORMAT_1_RECORD | options | {"env": job.env, "agent": "cn"}
    save_json(tmp_path / MANIFEST_FILENAME, {"run": record})
    create_run_directory(tmp_path, job)
    with pytest.raises(SteelyardError, match="adaptive_loss was False"):
        update_manifest([Job("run", job.env, CN.paper(adaptive_loss=True))], tmp_path)
    assert update_manifest([job], tmp_path)[0].startswith("steelyard was version")
