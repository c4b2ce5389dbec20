import pytest

from steelyard import Objective, SteelyardError
from steelyard.objectives import get_stored_specs, specs_to_json

SPECS = (Objective("cost", unit="EUR", direction="minimize", info_key="eur"), Objective("gain"))


@pytest.mark.parametrize("fields", [{"name": " "}, {"direction": "min"}, {"info_key": 1}])
def test_invalid_fields_are_rejected(fields):
    with pytest.raises(SteelyardError, match="must be"):
        Objective(**{"name": "cost"} | fields)


def test_stored_specs_default_to_plain_objectives_and_must_match_the_names():
    data = {"objectives": ["cost", "gain"]}
    assert get_stored_specs(data) == (Objective("cost"), Objective("gain"))
    assert get_stored_specs(data | {"objective_specs": specs_to_json(SPECS)}) == SPECS
    for damaged in (specs_to_json(SPECS[::-1]), [{"name": "cost", "sign": 1}], 3):
        with pytest.raises(SteelyardError, match="damaged"):
            get_stored_specs(data | {"objective_specs": damaged})
