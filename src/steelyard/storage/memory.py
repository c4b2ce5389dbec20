"""The memory that this process can still allocate, within the limits of its cgroups."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import psutil

_PROCESS_DIRECTORY = Path("/proc/self")


class _CgroupFiles(NamedTuple):
    limit: str
    usage: str
    page_cache_keys: tuple[str, ...]
    """The entries of memory.stat that count as usage, but that the kernel can reclaim."""


_CGROUP_V1 = _CgroupFiles(
    "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
)
_CGROUP_V2 = _CgroupFiles("memory.max", "memory.current", ("active_file", "inactive_file"))


def get_available_memory() -> int:
    """Bytes: the minimum over the machine, this process's cgroup, and that cgroup's ancestors."""
    available = psutil.virtual_memory().available
    for directory, files in _find_memory_cgroups():
        if (limit := _read_text(directory / files.limit)).isdigit():
            available = min(available, int(limit) - _read_usage(directory, files))
    return max(available, 0)


def _find_memory_cgroups() -> Iterator[tuple[Path, _CgroupFiles]]:
    """The formats are described in cgroups(7) and proc_pid_mountinfo(5)."""
    cgroup_paths: dict[str, PurePosixPath] = {}
    for line in _read_text(_PROCESS_DIRECTORY / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        cgroup_paths |= dict.fromkeys(controllers.split(","), PurePosixPath(path))
    for line in _read_text(_PROCESS_DIRECTORY / "mountinfo").splitlines():
        mount, _, source = (part.split(" ") for part in line.partition(" - "))
        if source[0] == "cgroup2":
            cgroup_path, files = cgroup_paths.get(""), _CGROUP_V2
        elif source[0] == "cgroup" and "memory" in source[-1].split(","):
            cgroup_path, files = cgroup_paths.get("memory"), _CGROUP_V1
        else:
            continue
        root, mount_point = map(_unescape_path, mount[3:5])
        yield Path(mount_point), files
        # A container may mount only a subtree of the hierarchy.
        if cgroup_path and cgroup_path.is_relative_to(root) and ".." not in cgroup_path.parts:
            parts = cgroup_path.relative_to(root).parts
            for depth in range(1, len(parts) + 1):
                yield Path(mount_point, *parts[:depth]), files


def _read_usage(directory: Path, files: _CgroupFiles) -> int:
    usage = _read_text(directory / files.usage)
    if not usage.isdigit():
        return psutil.Process().memory_info().rss
    statistics = dict(re.findall(r"(\w+) (\d+)", _read_text(directory / "memory.stat")))
    return int(usage) - sum(int(statistics.get(key, 0)) for key in files.page_cache_keys)


def _unescape_path(text: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), text)


def _read_text(path: Path) -> str:
    """Empty if the file is unreadable, as on systems without cgroups."""
    try:
        return path.read_text(errors="surrogateescape").strip()
    except OSError:
        return ""
