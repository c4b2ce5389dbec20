import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steelyard.runs.snapshots import MAX_INTERVAL_COUNT
from steelyard.training.chunk_length import compute_report_interval


@pytest.mark.parametrize(
    ("steps", "num_envs", "expected"),
    [
        (1000, 4, 250),
        (100_000, 16, 1000),
        (2_000_000, 32, 10_000),
        (10**9, 127, 10_000),
        (10**9, 128, 256 * 128),
        (2_000_000, 4096, 100_000),
        (20_000_000, 4096, 64 * 4096),
        (50_000_000, 4096, 500_000),
        (10**12, 65_536, 2**20),
    ],
)
def test_report_intervals_match_hand_worked_values(steps, num_envs, expected):
    assert compute_report_interval(steps, num_envs) == expected


@settings(derandomize=True, database=None, deadline=None)
@given(st.integers(5000, 10**12), st.integers(1, 65_536))
def test_every_snapshot_interval_has_a_report_point_and_buffers_are_bounded(steps, num_envs):
    assert compute_report_interval(steps, num_envs) <= min(steps // MAX_INTERVAL_COUNT // 2, 2**20)
