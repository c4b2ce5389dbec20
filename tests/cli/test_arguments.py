import pytest

from steelyard import Objective, SteelyardError
from steelyard.cli import arguments


def test_option_values_are_parsed():
    assignments = [
        "a=64,64",
        "b=[8]",
        "c=True",
        "d=none",
        "e=1e-3",
        "f=uniform",
        "g-h=3",
        "i=[]",
        "j=.5",
    ]
    values = [[64, 64], [8], True, None, 0.001, "uniform", 3, [], 0.5]
    assert arguments.parse_agent_options(assignments) == dict(
        zip([*"abcdef", "g_h", *"ij"], values, strict=True)
    )
    assert arguments.parse_names(['a,"CO₂, kg"']) == ["a", "CO₂, kg"]
    assert arguments.parse_goal(["a=2", "=1+1"], ["a", "=1+1"]) == {"a": 2, "=1+1": 1}


def test_objectives_follow_the_names_and_take_fields_in_any_order():
    descriptions = ["cost,minimize,unit=EUR,info=gas=eur", '"CO₂, kg",maximize', "wear"]
    assert arguments.parse_objectives(["a,b"], descriptions) == [
        *"ab",
        Objective("cost", unit="EUR", direction="minimize", info_key="gas=eur"),
        Objective("CO₂, kg"),
        "wear",
    ]
    assert arguments.parse_objectives(None, None) is None


@pytest.mark.parametrize("text", ["", "info=x", "a,b", "a,info=", "a,minimize,maximize", "a,unit"])
def test_invalid_objectives_are_rejected(text):
    with pytest.raises(SteelyardError, match="info=KEY"):
        arguments.parse_objectives(None, [text])


def test_env_kwargs_are_json_or_else_text():
    values = ["a=4", "b=[1, Infinity]", "c=False", "d=x,y=z", 'e="4"', "f=", "g=null"]
    expected = [4, [1, float("inf")], False, "x,y=z", "4", "", None]
    assert arguments.parse_env_kwargs(values) == dict(zip("abcdefg", expected, strict=True))
    for invalid in (["a"], ["=1"], ["a=1", "a=2"]):
        with pytest.raises(SteelyardError, match="--env-kwarg"):
            arguments.parse_env_kwargs(invalid)
