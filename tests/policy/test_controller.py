import numpy as np

from tests.fakes import JaxBandit, make_gymnasium_factory, make_policy, make_unbounded_table


def test_a_calibration_table_replaces_the_weights():
    # Each row's returns favor the other objective, so the table reverses the actions.
    table = make_unbounded_table(np.float32([[1, 0], [0, 1]]), np.float32([[0, 1], [1, 0]]))
    policy = make_policy(make_gymnasium_factory(JaxBandit()), calibration_table=table)
    assert [policy.act([0, 0], weights) for weights in ([0.6, 0.4], [0.4, 0.6])] == [1, 0]
