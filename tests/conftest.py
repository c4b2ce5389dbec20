import os
import tempfile

import pytest

# Set before JAX is imported, and inherited by workers and subprocesses. Tests compile far more
# than they compute, so they share one temporary cache and use a low LLVM optimization level.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="steelyard-tests-")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", _cache.name)
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1")
os.environ.setdefault("SDL_VIDEODRIVER", "dummy")


@pytest.fixture
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
