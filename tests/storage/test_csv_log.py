import numpy as np
import pytest

from steelyard import Objective, SteelyardError
from steelyard.storage.csv_log import LogPosition
from steelyard.storage.episodes import EpisodeLayout, EpisodeLog, EpisodeLogFile


def make_episodes(first_step, count):
    rng = np.random.default_rng(first_step)
    steps = np.arange(first_step, first_step + count)
    weights, returns = rng.random((2, count, 2), np.float32)
    return EpisodeLog(
        steps, steps / 8, steps % 7, weights, returns * 1e-20, returns[:, 0], -returns
    )


@pytest.fixture
def log(tmp_path):
    specs = Objective('two\n"lines"'), Objective("CO₂, kg")
    log = EpisodeLogFile(tmp_path / "episodes.csv", EpisodeLayout(specs, has_regret=True))
    assert len(log.truncate(LogPosition())) == 0
    log.append(make_episodes(0, 5))
    return log


def test_round_trip_ignores_an_incomplete_last_row(log):
    with log.path.open("ab") as file:
        file.write(b"5,0.6")
    np.testing.assert_array_equal(log.read(log.position).to_table(), make_episodes(0, 5).to_table())


def test_truncate_deletes_the_rows_after_the_position(log):
    position = log.position
    log.append(make_episodes(100, 3))
    log.truncate(position)
    log.append(make_episodes(5, 2))
    assert log.read(log.position).step.tolist() == list(range(7))


def test_reordered_rows_are_detected(log):
    *lines, before_last, last = log.path.read_bytes().splitlines(keepends=True)
    log.path.write_bytes(b"".join([*lines, last, before_last]))
    with pytest.raises(SteelyardError, match=r"episodes\.csv"):
        log.read(log.position)


def test_rows_are_buffered_while_the_file_cannot_be_written(log):
    moved_path = log.path.rename(log.path.with_suffix(".moved"))
    log.path.mkdir()
    log.append(make_episodes(5, 1))
    with pytest.raises(SteelyardError, match=r"episodes\.csv"):
        log.flush()
    log.path.rmdir()
    moved_path.rename(log.path)
    log.append(make_episodes(6, 1))
    log.flush()
    assert log.read(log.position).step.tolist() == list(range(7))
