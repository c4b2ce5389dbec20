"""The optimizer that the neural agents share."""

import jax
import optax


def make_adamw(learning_rate: float, weight_decay: float) -> optax.GradientTransformation:
    """AdamW (Loshchilov and Hutter, 2019), with `weight_decay` on kernels only.

    Without the decay, the effective learning rate of normalized layers falls as their kernels grow.
    """
    return optax.adamw(learning_rate, weight_decay=weight_decay, mask=_get_kernel_mask)


def _get_kernel_mask(params: optax.Params) -> optax.Params:
    return jax.tree.map(lambda leaf: leaf.ndim > 1, params)
