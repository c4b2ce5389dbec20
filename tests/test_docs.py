"""The manual's code blocks and links.

`python` blocks run, page by page, with reduced budgets. `py` blocks are fragments or take too long,
so they are checked statically. `steelyard` commands in shell blocks are parsed, but not run.
"""

import ast
import dataclasses
import functools
import inspect
import pkgutil
import re
import shlex
from pathlib import Path

import pytest
import typer

import steelyard
from steelyard import cli
from steelyard.pareto.selection.request import MIN_BUDGET

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SLOW_PAGE_NAMES = ("jax-environments.md", "live.md", "tutorial.md", "rc-adp.md", "weights.md")


def find_blocks(page, *languages):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    return [code for language, code in blocks if language in languages]


def find_commands(page):
    """The arguments of each `steelyard` command in the shell blocks of `page`."""
    text = "\n".join(find_blocks(page, "sh", "")).replace("\\\n", " ")
    pattern = r"(?:^|&& )(?:\S*/)?steelyard (.*?)(?= &&|$)"
    return [shlex.split(line, comments=True) for line in re.findall(pattern, text, re.M)]


def parametrize_pages(find_items, slow_names=()):
    parameters = [
        pytest.param(page, id=page.name, marks=pytest.mark.slow if page.name in slow_names else ())
        for page in filter(find_items, PAGES)
    ]
    return pytest.mark.parametrize("page", parameters)


@parametrize_pages(lambda page: find_blocks(page, "python"), SLOW_PAGE_NAMES)
def test_python_blocks_run(page, temporary_working_directory, monkeypatch):
    train, pick, runs = steelyard.train, steelyard.Front.pick, []

    def train_briefly(env, **options):
        # Equal step counts let pages share compiled programs. As in a long run, a Python
        # environment is evaluated on many instances at once.
        num_envs = None if isinstance(env, str) else 16
        runs.append(train(env, **options | {"steps": 3_000, "copies": num_envs}))
        return runs[-1]

    def pick_briefly(front, *arguments, budget=None, **options):
        return pick(front, *arguments, budget=budget and MIN_BUDGET, **options)

    monkeypatch.setattr(steelyard, "train", train_briefly)
    monkeypatch.setattr(steelyard.Front, "pick", pick_briefly)
    code = "\n".join(find_blocks(page, "python"))
    exec(compile(code, str(page), "exec"), {"__name__": "example"})
    assert len(runs) == code.count("steelyard.train(")


def resolve_name(node, namespace):
    """The object that a dotted name refers to, or None if its root is not in `namespace`."""
    root, *attributes = ast.unparse(node).split(".")
    if root in namespace and all(map(str.isidentifier, attributes)):
        return functools.reduce(getattr, attributes, namespace[root])
    return None


def check_call(function, call):
    """Raise unless `function` accepts the arguments. Its `**options` are an agent's settings."""
    signature = inspect.signature(function)
    signature.bind(*call.args, **{keyword.arg: None for keyword in call.keywords})
    if options := {keyword.arg for keyword in call.keywords} - set(signature.parameters):
        config_class = getattr(function, "__self__", steelyard.CN)
        assert options <= {field.name for field in dataclasses.fields(config_class)}


@parametrize_pages(lambda page: find_blocks(page, "py"))
def test_py_blocks_use_existing_names_and_arguments(page):
    tree = ast.parse("\n".join(find_blocks(page, "py")))
    compile(tree, str(page), "exec")
    namespace = {"steelyard": steelyard}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "steelyard":
            for alias in node.names:
                value = pkgutil.resolve_name(f"{node.module}:{alias.name}")
                namespace[alias.asname or alias.name] = value
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            resolve_name(node, namespace)
        elif isinstance(node, ast.Call) and (function := resolve_name(node.func, namespace)):
            check_call(function, node)


@parametrize_pages(find_commands)
def test_shell_commands_parse(page):
    commands = typer.main.get_command(cli.app).commands
    for name, *arguments in find_commands(page):
        commands[name].make_context(name, arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)", page.read_text(encoding="utf-8")):
        filename, _, anchor = target.partition("#")
        path = page.parent / filename if filename else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in slugs, target
