import pytest

from steelyard.errors import SteelyardError
from steelyard.preferences.parsing import make_schedule
from tests.preferences.helpers import OBJECTIVES, get_weights


@pytest.mark.parametrize(
    "spec", ["1,0,3", "fixed:1, 0, 3", "[1, 0, 3]", "wear=3, cost=1", ".25,0,.75", [1, 0, 3]]
)
def test_fixed_weights_are_parsed_in_every_syntax(spec):
    assert get_weights(spec, [0, 10**9]).tolist() == [[0.25, 0, 0.75]] * 2


def test_objective_names_may_contain_separators():
    assert get_weights("CO₂, kg=1,=1+1=3", [0], objectives=("CO₂, kg", "=1+1")).tolist() == [
        [0.25, 0.75]
    ]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("sprase", "Did you mean 'sparse'"),
        ("sparse:0", "integer number of steps"),
        ("regular:2.5", "integer number of episodes"),
        ("1,2", "3 are needed"),
        ("-1,2,3", "'cost' is -1"),
        ("cost=1,cost=2", "each objective once"),
        ("cost=0,5", "each objective once"),
        ("absent.csv", "No such file"),
    ],
)
def test_invalid_specs_are_rejected(spec, message):
    with pytest.raises(SteelyardError, match=message):
        make_schedule(spec, OBJECTIVES, 0)
