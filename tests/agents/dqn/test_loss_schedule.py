import pytest

from steelyard import CN
from tests.agents.helpers import build_agent


@pytest.mark.parametrize(
    ("options", "unseen_start_fraction", "expected"),
    [
        ({}, 0, (0.6, 0.03, 0.7)),
        ({}, 0.4, (0.7, 0.138, 0.82)),
        ({}, 1, (0.85, 0.3, 1)),
        ({"action_gap": 0}, 1, (0, 0.3, 1)),
        ({"rehearsal": 0}, 1, (0.85, 0.3, 1)),
        ({"adaptive_loss": False, "importance_exponent": 0.5}, 1, (0.6, 0.03, 0.5)),
    ],
)
def test_unseen_starts_interpolate_the_coefficients(options, unseen_start_fraction, expected):
    config = build_agent(CN(**options)).loss_schedule(0.0, unseen_start_fraction)
    coefficients = config.action_gap, config.vector_loss_weight, config.importance_exponent
    assert coefficients == pytest.approx(expected)


def test_the_non_greedy_lambda_reaches_its_final_value_halfway():
    schedule = build_agent(CN(stray_decay=0.6, final_stray_decay=0.2)).loss_schedule
    lambdas = [float(schedule(progress, 0).non_greedy_lambda) for progress in (0.0, 0.25, 0.5, 1.0)]
    assert lambdas == pytest.approx([0.6, 0.4, 0.2, 0.2])
