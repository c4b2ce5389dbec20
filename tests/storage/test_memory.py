from types import SimpleNamespace

import psutil
import pytest

from steelyard.storage import memory

V2_MOUNT = "30 24 0:26 {root} {mount} rw shared:4 - cgroup2 cgroup2 rw"
V1_MOUNT = "31 24 0:27 {root} {mount} rw - cgroup cgroup rw,memory"
JOB_V2 = {
    "slurm/memory.max": "9000",
    "slurm/memory.current": "2000",
    "slurm/job/memory.max": "4000",
    "slurm/job/memory.current": "1500",
    "slurm/job/memory.stat": "anon 1000\nactive_file 200\ninactive_file 300",
    "slurm/job/step/memory.max": "max",
    "other/memory.max": "1",
}
JOB_V1 = {
    "memory.limit_in_bytes": "9223372036854771712",
    "slurm/job/memory.limit_in_bytes": "4000",
    "slurm/job/memory.usage_in_bytes": "1500",
    "slurm/job/memory.stat": "inactive_file 0\ntotal_inactive_file 400",
}
CONTAINER = {"memory.max": "4000", "memory.current": "100"}


@pytest.mark.parametrize(
    ("cgroup", "mount", "root", "contents", "expected"),
    [
        ("0::/slurm/job/step", V2_MOUNT, "/", JOB_V2, 3000),
        ("0::/slurm/job/step", V2_MOUNT, "/", JOB_V2 | {"slurm/memory.current": "8000"}, 1000),
        ("0::/host/slurm/job", V2_MOUNT, "/host", JOB_V2, 3000),
        ("4:cpu,cpuacct:/a\n3:memory:/slurm/job/step\n0::/b", V1_MOUNT, "/", JOB_V1, 2900),
        ("0::/", V2_MOUNT, "/", CONTAINER, 3900),
        ("0::/../outside", V2_MOUNT, "/", CONTAINER, 3900),
        ("0::/unlimited", V2_MOUNT, "/", JOB_V2, 10**6),
        ("", "", "/", {}, 10**6),
    ],
)
def test_the_tightest_limit_applies(tmp_path, monkeypatch, cgroup, mount, root, contents, expected):
    mount_point = tmp_path / "control groups"
    for name, text in contents.items():
        (mount_point / name).parent.mkdir(parents=True, exist_ok=True)
        (mount_point / name).write_text(f"{text}\n")
    if cgroup:
        (tmp_path / "cgroup").write_text(cgroup)
        escaped = str(mount_point).replace(" ", r"\040")
        (tmp_path / "mountinfo").write_text(mount.format(root=root, mount=escaped))
    monkeypatch.setattr(memory, "_PROCESS_DIRECTORY", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10**6))
    assert memory.get_available_memory() == expected
