import importlib.metadata
import os
import subprocess
import sys
import types

import gymnasium
import pytest

from steelyard.envs.fingerprint import origins
from steelyard.envs.fingerprint.digest import compute_fingerprint

PRELUDE = """
import collections, dataclasses, datetime, enum, functools, logging, pathlib, socket, threading
import types, gymnasium, numpy as np
"""
# Each source defines `env`, and is run with VALUE replaced by two different numbers.
CHANGES = {
    "constant": "env = lambda: VALUE",
    "called function": "def get(): return VALUE\nenv = lambda: [get() for _ in 'a']",
    "default": "def env(*, price=VALUE): pass",
    "closure": "env = (lambda price: lambda: price)(VALUE)",
    "partial": "env = functools.partial(dict, price=VALUE)",
    "cached function": "@functools.cache\ndef get(): return VALUE\nenv = lambda: get()",
    "object": "class C: pass\nc = C()\nc.price = VALUE\nc.cycle = c\nenv = lambda: c.price",
    "namespace": "env = types.SimpleNamespace(price=VALUE)",
    "slots": "class C: __slots__ = ('a', 'b')\nenv = C()\nenv.a = VALUE",
    "bound method": "class C:\n def make(self): pass\nc = C()\nc.a = VALUE\nenv = c.make",
    "default factory": "@dataclasses.dataclass\nclass env:\n"
    " a: list = dataclasses.field(default_factory=lambda: [VALUE])",
    "base class": "class B(gymnasium.Env):\n def step(self): return VALUE\nclass env(B): pass",
    "property": "class env:\n @property\n def a(self): return VALUE",
    "class method": "class env:\n @classmethod\n def a(cls): return VALUE",
    "shadowed class attribute": "class env:\n left = VALUE\n def step(self): self.left -= 1",
    "setter": "class C:\n def set(self, a): self.a = a\nenv = C()\nenv.set(VALUE)",
    "constructor argument": "class C:\n def __init__(self, a): self.a = float(a)\n"
    " def step(self): self.a = self.a / 2\nenv = C(VALUE)",
    "beside a counter": "d = {'n': 0, 'a': VALUE}\ndef env(): d['n'] += 1",
    "setting with a default": "c = types.SimpleNamespace(a=VALUE)\n"
    "def env():\n if c.a is None: c.a = 5",
    "list that is read": "a = [VALUE]\ndef env():\n a.append(0)\n return a",
    "array element": "env = np.zeros(9000)\nenv[4000] = VALUE",
    "array shape": "env = np.zeros(6).reshape(VALUE, -1)",
    "array dtype": "env = np.zeros(2, ['i4', 'f4'][VALUE - 1])",
    "object array": "env = np.array([{'a': VALUE}])",
    "dates": "env = np.array([VALUE], 'datetime64[D]'), datetime.date(2020, 1, 1)",
    "timedelta": "env = datetime.timedelta(VALUE)",
    "deque": "env = collections.deque([VALUE])",
    "named tuple": "env = collections.namedtuple('T', 'a')(VALUE)",
    "enum": "class E(enum.Enum):\n A = 1\n B = 2\nenv = E(VALUE)",
    "float subclass": "class F(float): pass\nenv = F(VALUE)",
    "set of objects": "class C: pass\nenv = {C() for _ in 'abc'}\n"
    "for i, c in enumerate(env): c.a, c.owner = i * VALUE, env",
    "generator seed": "env = np.random.default_rng(VALUE)",
    "space": "env = gymnasium.spaces.Discrete(VALUE)",
    "depth": "env = VALUE\nfor _ in range(3000): env = [env]",
    "beside resources": "env = [threading.Lock(), (i for i in 'a'), logging.root, VALUE]",
    "registered id": "gymnasium.register('Own-v0', dict, kwargs={'a': VALUE})\nenv = 'Own-v0'",
    "id in a function": "gymnasium.register('Own-v0', lambda: VALUE)\n"
    "env = lambda: gymnasium.make('Own-v0')",
}
STATEFUL = """
made, table, cache, log, counts = 0, None, {}, [], {"made": 0}
rng = np.random.default_rng(0)

class Simulator(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(2)
    instance_count = step_count = 0
    def __init__(self, key="a"):
        global made, table
        made += 1
        counts["made"] += 1
        Simulator.instance_count += 1
        if table is None:
            table = np.ones(3)
        if key not in cache:
            cache[key] = rng.random()
    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.action_space.sample()
        return 0, {}
    def step(self, action):
        type(self).step_count += 1
        self.position += self.scale
        log.append(action)
        return 0, 0, False, False, {}
    @functools.cached_property
    def scale(self):
        return 2

env = gymnasium.wrappers.TimeLimit(Simulator(), 5)
"""


@pytest.fixture
def run_source(monkeypatch):
    def run(source):
        module = types.ModuleType("user_script")
        monkeypatch.setitem(sys.modules, module.__name__, module)
        gymnasium.registry.pop("Own-v0", None)
        exec(PRELUDE + source, vars(module))
        return module

    yield run
    gymnasium.registry.pop("Own-v0", None)


@pytest.mark.parametrize("source", CHANGES.values(), ids=CHANGES)
def test_the_digest_follows_values_and_ignores_comments(source, run_source):
    first, commented, changed = (
        compute_fingerprint(run_source(prefix + source.replace("VALUE", value)).env)
        for prefix, value in [("", "1"), ("# comment\n" * 300, "1"), ("", "2")]
    )
    assert first == commented != changed


def test_running_an_environment_does_not_change_its_digest(run_source):
    module = run_source(STATEFUL)
    before = compute_fingerprint(module.env), compute_fingerprint(module.Simulator)
    module.Simulator("b")
    module.env.reset(seed=1)
    module.env.step(0)
    assert (compute_fingerprint(module.env), compute_fingerprint(module.Simulator)) == before


@pytest.mark.parametrize("reference", ["own_site.py:make", "own_site:make"])
def test_a_reference_covers_the_modules_that_it_imports(reference, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_site.py").write_text("def make():\n    from own_package import prices\n")
    (tmp_path / "own_package").mkdir()
    (tmp_path / "own_package/prices.py").write_text("from .base import PRICE")
    digests = []
    for source in ("PRICE = 1", "# comment\nPRICE = 1", "PRICE = 2"):
        (tmp_path / "own_package/base.py").write_text(source)
        digests.append(compute_fingerprint(reference))
    sys.modules.pop("own_site", None)
    assert digests[0] == digests[1] != digests[2]


def test_installed_code_is_identified_by_version(monkeypatch):
    fingerprint = compute_fingerprint("fruit-tree-v0")
    assert fingerprint.versions["mo_gymnasium"] == importlib.metadata.version("mo-gymnasium")
    monkeypatch.setattr(origins, "find_version", lambda package: "99")
    upgraded = compute_fingerprint("fruit-tree-v0")
    assert (upgraded.digest, upgraded.versions["mo_gymnasium"]) == (fingerprint.digest, "99")


def test_the_digest_is_equal_across_processes_and_needs_no_jax(tmp_path):
    source = f"""{PRELUDE}{STATEFUL}
import sys
from steelyard.envs.fingerprint.digest import compute_fingerprint
DATA = pathlib.Path(__file__).parent / "prices.csv"
odd = [{{"a", "b", ("c", 1), Simulator}}, object(), np.random.default_rng(), threading.Event()]
def make():
    class Local: pass
    return env, DATA, odd, made in {{"x", "y", "z"}}
print(compute_fingerprint(make), compute_fingerprint("steelyard/Minecart-v0"), "jax" in sys.modules)
"""
    outputs = set()
    for seed in (1, 2):
        (script := tmp_path / f"{seed}/script{seed}.py").parent.mkdir()
        script.write_text("\n" * 300 * (seed - 1) + source)
        variables = os.environ | {"PYTHONHASHSEED": str(seed)}
        outputs.add(subprocess.check_output([sys.executable, script], env=variables, text=True))
    [output] = outputs
    assert output.split()[-1] == "False"
