import itertools
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple
from jax.experimental import io_callback

from steelyard import JaxEnv, Objective, SteelyardError
from steelyard.envs.tracing.traced_env import TracedEnv
from tests.envs.jax_fakes import make_market

SCALAR_TYPE = jax.ShapeDtypeStruct((), np.float32)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"observation_space": None}, "Market has no observation_space"),
        ({"action_space": 2}, "action_space is 2. Set it to a Gymnasium space"),
        ({"action_space": Box(-np.inf, np.inf, (1,))}, "unbounded"),
        ({"objectives": "cost"}, "Invalid objectives"),
        ({"objectives": ["units", Objective("cost", info_key="cost")]}, "has no info"),
        *[({"time_limit": x}, "integer number of steps") for x in (0, 2.5, np.inf, True, "9")],
        ({"step": JaxEnv.step}, r"no step method. Define it as step\(self, state, action, key\)"),
        ({"reset": lambda self: None}, r"Define it as reset\(self, key\)"),
        ({"step": lambda self, key, state, action: None}, r"\['key', 'state', 'action'\]"),
        ({"observation_space": Dict(action_mask=MultiBinary(2))}, "cannot mask actions"),
        ({"observation_space": Dict(level=Discrete(2))}, r"a dict with the keys \['level'\]"),
        ({"observation_space": Tuple([Discrete(2)])}, "a tuple of 1 values"),
        ({"observation_space": Discrete(2)}, "reset returned observation as float32"),
        ({"reset": lambda self, key: 0}, r"Return \(state, observation\)"),
        ({"reset": lambda self, key: ({"mode": "idle"}, [0])}, r"state\['mode'\] as .* type str"),
        (
            {
                "reset": lambda self, key: (jnp.uint8(0), [0]),
                "step": lambda *_: (0.5, [0], [0, 0], False),
            },
            "state as float32 .* reset returned uint8",
        ),
    ],
)
def test_an_invalid_declaration_is_rejected(members, message):
    with pytest.raises(SteelyardError, match=message):
        TracedEnv(make_market(**members))


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ((0, [0], [0, 0], False, {}), r"5 values. Return \(state, observation, reward, term"),
        (((0, 0), [0], [0, 0], False), "a state with the structure"),
        ((np.zeros(2, np.int32), [0], [0, 0], False), r"state as int32 of shape \(2,\)"),
        ((0, [0, 0], [0, 0], False), r"observation as int32 of shape \(2,\)"),
        ((0, None, [0, 0], False), "observation as None"),
        ((0, [0], 1.0, False), r"reward as float32 of shape \(1,\).*\['units', 'cost'\]"),
        ((0, [0], [0, np.zeros(2)], False), "one scalar for each objective"),
        ((0, [0], {"units": 0, "price": 0}, False), r"the keys \['units', 'price'\]"),
        ((0, [0], [0, 0], 0.0), "terminated as float32"),
        ((0, [0], [0, 0], [True, False]), r"terminated as bool of shape \(2,\)"),
    ],
)
def test_an_invalid_step_result_is_rejected(result, message):
    with pytest.raises(SteelyardError, match=f"Market.step returned .*{message}"):
        TracedEnv(make_market(step=lambda *_: result))


COUNTER = itertools.count()
GENERATOR = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("compute_cost", "message"),
    [
        (lambda self, state: 1 if state > 0 else 0, r"test_validation.py:\d+: .*jnp.where"),
        (lambda self, state: self.prices[state], r"jnp.asarray\(table\)\[index\]"),
        (lambda self, state: float(state), "Use jax.numpy"),
        (lambda self, state: self.missing, r"AttributeError at test_validation.py:\d+"),
        (lambda self, state: setattr(self, "level", state) or 0, "modifies self.level"),
        (lambda self, state: self.history.append(state) or 0, "modifies self.history"),
        (lambda self, state: np.random.rand() > 2, "repeat one sample"),
        (lambda self, state: random.random() > 2, "repeat one sample"),
        (lambda self, state: self.generator.random() > 2, "repeat one sample"),
        (lambda self, state: GENERATOR.random(), "not pure"),
        (lambda self, state: next(COUNTER), "not pure"),
        (lambda self, state: io_callback(np.float32, SCALAR_TYPE, state), "not pure"),
        (lambda self, state: jax.pure_callback(np.float32, SCALAR_TYPE, state), "vmap_method"),
    ],
)
def test_impure_or_untraceable_code_is_rejected(compute_cost, message):
    env = make_market(
        step=lambda self, state, action, key: (state, [0], [0, compute_cost(self, state)], False)
    )
    env.history, env.generator = [], np.random.default_rng(0)
    with pytest.raises(SteelyardError, match=f"Market.step .*{message}"):
        TracedEnv(env)
