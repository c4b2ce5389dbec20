import numpy as np
import optax

from steelyard.nets.optimizers import make_adamw


def test_weight_decay_applies_to_kernels_but_not_biases():
    params, optimizer = [np.float32([[2, -4]]), np.float32([2, -4])], make_adamw(0.1, 0.5)
    zero_gradients = optax.tree.zeros_like(params)
    (kernel, bias), _ = optimizer.update(zero_gradients, optimizer.init(params), params)
    np.testing.assert_allclose([kernel[0], bias], [[-0.1, 0.2], [0, 0]])
