import numpy as np
import pytest

from steelyard import CAC, CN
from steelyard.agents.neural.factory import build_learning_rate_schedule
from tests.agents.helpers import resolve_config


@pytest.mark.parametrize(
    ("config", "run", "remaining"),
    [
        (CN(), {"steps": 4_000}, 1 / 2),
        (CN(), {"steps": 225_000}, 1 / 8),
        (CN(), {"steps": 5_000_000}, 1 / 16),
        (CN(learning_rate_power=1), {"steps": 5_000_000}, 1 / 4),
        (CN(), {"steps": 5_000_000, "has_external_weights": True}, 1 / 4),
        (CAC(), {"steps": 5_000_000}, 1 / 4),
    ],
)
def test_the_learning_rate_decays_later_in_a_shorter_run(config, run, remaining):
    config = resolve_config(config.replace(final_rate_share=0.2), **run)
    multipliers = build_learning_rate_schedule(config)(np.float32([0, 0.75, 1, 1.1]))
    np.testing.assert_allclose(multipliers, [1, 0.2 + 0.8 * remaining, 0.2, 0.2], rtol=1e-6)
