import dataclasses
import json

import numpy as np
import pytest

from steelyard.errors import SteelyardError
from steelyard.pareto.front import Front
from tests.pareto.fakes import FRONT, TOTALS_FRONT


def test_utilities_average_over_the_uniform_rows_only():
    assert (FRONT.delivered_utility, FRONT.expected_utility, FRONT.share) == (1.5, 2, 0.5)


def test_share_is_none_for_a_negative_reference_utility():
    assert dataclasses.replace(FRONT, reference=[[-1, -1]]).share is None


def test_a_front_round_trips_through_strict_json():
    loaded = Front.from_json(json.loads(json.dumps(FRONT.to_json(), allow_nan=False)))
    assert loaded.to_json() == FRONT.to_json()
    assert np.isnan(loaded.errors).all()


@pytest.mark.parametrize(
    "changes",
    [
        {"episodes": [1]},
        {"returns": None},
        {"totals": [[1, 2]]},
        {"objective_specs": [{"name": "x"}]},
        {"open_sampler": "os.system"},
    ],
)
def test_invalid_json_fields_are_rejected(changes):
    with pytest.raises(SteelyardError):
        Front.from_json(FRONT.to_json() | changes)


def test_units_and_baselines_round_trip_through_strict_json():
    loaded = Front.from_json(json.loads(json.dumps(TOTALS_FRONT.to_json(), allow_nan=False)))
    assert loaded.objective_specs == TOTALS_FRONT.objective_specs
    assert loaded.baselines["_rule"].totals.tolist() == [2, 20_000]
    assert str(loaded) == str(TOTALS_FRONT)


def test_dominance_goes_by_totals_where_there_are_totals():
    assert TOTALS_FRONT.non_dominated.tolist() == [0, 2]
    assert dataclasses.replace(TOTALS_FRONT, totals=None).non_dominated.tolist() == [1]
