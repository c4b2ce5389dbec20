"""When gradient steps happen, and how they are grouped into update blocks.

The gradient steps of an *update block* share one sampling pass, one set of priorities and one
target network, so that their batches and bootstrap values are computed together.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
from jax import Array, lax

from steelyard.jax_utils.keys import derive_key
from steelyard.types import Metrics


@dataclass(frozen=True, kw_only=True)
class UpdateSchedule:
    num_envs: int
    updates_per_step: float
    warmup_steps: int
    max_block_size: int
    has_random_warmup: bool = True
    """False if the policy acts during `warmup_steps`, which then only delays the updates."""

    @cached_property
    def update_period(self) -> int:
        """Vector steps between calls of `update`: enough to amortize the dispatch overhead."""
        # An update overlaps one vector step, so many environments gain from frequent small ones.
        max_steps = 32 if self.num_envs == 1 else 16
        steps_per_update = 1 / self.updates_per_step
        steps = max(min(max_steps, 4 * steps_per_update), steps_per_update)
        return max(1, round(steps / self.num_envs))

    @property
    def updates_per_call(self) -> float:
        return self.updates_per_step * self.update_period * self.num_envs

    @property
    def block_size(self) -> int:
        """Gradient steps in each update block."""
        # Every call has the same number of blocks, so it overlaps the environments equally long.
        blocks_per_call = math.ceil(self.updates_per_call / self.max_block_size)
        return max(round(self.updates_per_call / blocks_per_call), 1)

    def is_warming_up(self, step_count: Array) -> Array:
        return step_count <= self.warmup_steps

    def should_act_randomly(self, step_count: Array) -> Array:
        return self.is_warming_up(step_count) & self.has_random_warmup

    def count_due_blocks(
        self, step_count: Array, pending_updates: Array, rate_multiplier: Array | float = 1
    ) -> tuple[Array, Array]:
        """The number of blocks to run in this call, and the updates that remain pending."""
        new_updates = rate_multiplier * self.updates_per_call
        pending_updates += jnp.where(self.is_warming_up(step_count), 0, new_updates)
        block_count = jnp.floor(pending_updates / self.block_size)
        remainder = jnp.maximum(pending_updates - block_count * self.block_size, 0)
        return block_count.astype(jnp.int32), remainder

    def run_blocks[State](
        self,
        update_block: Callable[[State, Array, Array], tuple[State, Metrics]],
        metric_names: tuple[str, ...],
        state: State,
        block_count: Array,
        key: Array,
    ) -> tuple[State, Metrics]:
        """Call `update_block(state, key, block_index)` repeatedly, and average its metrics.

        The metrics gain "update_count". If `block_count` is 0, they are all 0.
        """

        def run_block(index: Array, carry: tuple[State, Metrics]) -> tuple[State, Metrics]:
            state, sums = carry
            state, metrics = update_block(state, derive_key(key, index), index)
            return state, jax.tree.map(jnp.add, sums, metrics)

        zeros = dict.fromkeys(metric_names, jnp.float32(0))
        state, sums = lax.fori_loop(0, block_count, run_block, (state, zeros))
        means = {name: total / jnp.maximum(block_count, 1) for name, total in sums.items()}
        return state, means | {"update_count": jnp.float32(block_count * self.block_size)}
