import pytest

from steelyard import Limit, SteelyardError
from steelyard.cli.limits import parse_limits, parse_target


def test_a_limit_may_have_a_probability_and_its_name_any_character():
    assert parse_limits(["cold=8@0.95", "a=b@c=-1e3"], "--at-most") == {
        "cold": Limit(8, probability=0.95),
        "a=b@c": Limit(-1000),
    }


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["8"], "NAME=NUMBER"),
        (["cold=8@"], "NAME=NUMBER"),
        (["cold=8@95%"], "cold=8@0.95"),
        (["cold=8@95"], "above 0"),
        (["cold=8", "cold=9@0.5"], "twice"),
    ],
)
def test_invalid_limits_are_rejected(values, message):
    with pytest.raises(SteelyardError, match=message):
        parse_limits(values, "--at-most")


def test_a_target_is_one_list_or_repeated_names():
    assert parse_target([]) is None
    assert parse_target(["24,-13"]) == ["24", "-13"]
    assert parse_target(["cost=24", "wear=13"]) == {"cost": 24, "wear": 13}
