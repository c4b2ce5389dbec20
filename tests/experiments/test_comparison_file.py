import pytest

from steelyard import SteelyardError
from steelyard.experiments.compare import compare_file


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("envs = [", "Cannot read"),
        ('envs = ["a"]\nsteeps = 5', "steeps"),
        ('envs = ["a"]\n[agents.cn]\nhiden = [8]', "'hidden'"),
        ('envs = ["a"]\n[agents.cn]\npreset = "papers"', "'paper'"),
        ('[envs.cart]\nenv = "a"\ngamma = 2', "gamma=2"),
        ('[envs.cart]\nenv = "a"\ncopies = 0', "copies=0"),
        ('envs = ["a"]\ncopies = 0', "copies=0"),
        ('envs = ["a"]\nobjectives = [{ name = "a", direction = "up" }]', "direction"),
        ('[envs.cart]\nenv = "a"\nbaselines = { random = "rule.py:act" }', "reserved"),
    ],
)
def test_an_invalid_file_is_rejected(text, message, tmp_path):
    (tmp_path / "sweep.toml").write_text(text)
    with pytest.raises(SteelyardError, match=message):
        compare_file(tmp_path / "sweep.toml", out=tmp_path / "out")
