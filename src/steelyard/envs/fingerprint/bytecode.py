"""Static analysis of code objects: what they read, import and use as runtime state."""

import dataclasses
import dis
import functools
import inspect
import re
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

_METADATA_NAMES = ("__firstlineno__", "__doc__")
_GYMNASIUM_STATE = frozenset({"_np_random", "_np_random_seed", "_cached_spec"})
_RUNTIME_METHODS = ("reset", "step", "render", "close", "__call__")

# These patterns match the text that `_format_instructions` returns.
_VARIABLE = r"LOAD_(?:GLOBAL|DEREF|FAST):(?P<root>\w+) "
_PATH = rf"(?:LOAD_GLOBAL:(?P<type>type) (?=\S+ CALL:1 ))?{_VARIABLE}(?(type)CALL:1 )"
_PATH += r"(?P<attributes>(?:LOAD_ATTR:\w+ )*)"
_INCREMENT = r"LOAD_CONST:1 BINARY_OP:[-+]= "
_CALL = r"CALL\w*:\S+ "
"""A cache stores the result of a call. A stored constant is a default for a setting."""
_VARIABLE_STATE = (
    rf"{_VARIABLE}(?P<attributes>){_INCREMENT}",
    rf"{_VARIABLE}(?P<attributes>)POP_JUMP_IF_NOT_NONE:"
    rf"(?=.* {_CALL}STORE_(?:GLOBAL|DEREF):(?P=root) )",
)
_MEMBER_STATE = (
    rf"{_PATH}COPY:1 LOAD_ATTR:(?P<key>\w+) {_INCREMENT}",
    rf"{_PATH}LOAD_CONST:(?P<key>\w+) COPY:2 COPY:2 BINARY_OP:\[\] {_INCREMENT}",
    # if key not in cache: cache[key] = compute()
    rf"LOAD_FAST:(?P<index>\w+) (?P<cache>{_PATH})CONTAINS_OP:"
    rf"(?=.* {_CALL}(?P=cache)LOAD_FAST:(?P=index) STORE_SUBSCR:)",
    # if owner.key is None: owner.key = compute()
    rf"(?P<owner>{_PATH})LOAD_ATTR:(?P<key>\w+) POP_JUMP_IF_NOT_NONE:"
    rf"(?=.* {_CALL}(?P=owner)STORE_ATTR:(?P=key) )",
)
_APPEND = r"LOAD_ATTR:(?:append|add|remove|discard) "


class CodeSummary(NamedTuple):
    """Describes a code object and the code objects nested in it."""

    instructions: list[Any]
    """Opcode names and arguments, without line numbers, file names and docstrings."""
    global_paths: list[tuple[str, ...]]
    """Each global that is read, followed by the attribute names read from it."""
    imports: list[tuple[str, int, tuple[str, ...]]]
    """Module name, relative level and imported names."""
    strings: list[str]
    """String constants, which may be environment ids."""
    text: str


@functools.lru_cache(maxsize=4096)
def summarize_code(code: CodeType) -> CodeSummary:
    instructions: list[Any] = []
    imports, strings, texts = [], [], []
    for block in _iterate_code_objects(code):
        block_instructions = [
            item for item in dis.get_instructions(block) if item.opname != "EXTENDED_ARG"
        ]
        signature = block.co_argcount, block.co_posonlyargcount, block.co_kwonlyargcount
        instructions += [signature, block.co_varnames, block.co_exceptiontable]
        for index, item in enumerate(block_instructions):
            if any(
                other.opname == "STORE_NAME" and other.argval in _METADATA_NAMES
                for other in block_instructions[index : index + 2]
            ):
                continue
            argument = item.argval.co_name if isinstance(item.argval, CodeType) else item.argval
            instructions += [item.opname, argument]
            if item.opname == "LOAD_CONST" and isinstance(item.argval, str):
                strings.append(item.argval)
            elif item.opname == "IMPORT_NAME":
                level, names = (other.argval for other in block_instructions[index - 2 : index])
                imports.append((item.argval, level, names or ()))
        texts.append(_format_instructions(block_instructions))
    text = "\n".join(texts)
    paths = re.findall(r"LOAD_(?:GLOBAL|NAME):(\w+) ((?:LOAD_ATTR:\w+ )*)", text)
    global_paths = sorted({(root, *_parse_attributes(rest)) for root, rest in paths})
    return CodeSummary(instructions, global_paths, imports, strings, text)


def find_state_paths(code: CodeType) -> Iterator[tuple[str, ...]]:
    """Counters and caches that `code` updates: a variable name, then attribute names or keys."""
    text = summarize_code(code).text
    for pattern in (*_VARIABLE_STATE, *_MEMBER_STATE):
        for match in re.finditer(pattern, text):
            groups = match.groupdict()
            path = [match["root"], *["__class__"] * bool(groups.get("type"))]
            yield *path, *_parse_attributes(match["attributes"]), *filter(None, [groups.get("key")])


def find_append_only_names(text: str) -> set[str]:
    """Variables and attributes that the code in `text` appends to and never reads."""
    load = r"LOAD_(?:GLOBAL|DEREF|ATTR):(\w+) "
    appended = set(re.findall(rf"{load}(?={_APPEND})", text))
    return appended and appended - set(re.findall(rf"{load}(?!{_APPEND})", text))


@functools.lru_cache(maxsize=1024)
def find_state_attributes(cls: type) -> frozenset[str]:
    """Instance attributes that running an environment writes, except constructor arguments."""
    methods: dict[str, list[CodeType]] = {}
    state: set[str] = set()
    for base in cls.__mro__:
        for name, member in vars(base).items():
            if isinstance(member, functools.cached_property):
                state.add(name)
            elif inspect.isfunction(
                function := member.fget if type(member) is property else member
            ):
                code = getattr(inspect.unwrap(function), "__code__", function.__code__)
                methods.setdefault(name, []).append(code)
    pending, visited, texts = list(_RUNTIME_METHODS), {"__init__"}, []
    while pending:
        visited.add(name := pending.pop())
        for code in methods.get(name, ()):
            texts.append(text := summarize_code(code).text)
            state.update(re.findall(r":self STORE_ATTR:(\w+)", text))
            state.update(p[1] for p in find_state_paths(code) if p[0] == "self" and len(p) == 2)
            pending += set(re.findall(r":self LOAD_ATTR:(\w+)", text)) - visited
    state |= find_append_only_names("\n".join(texts))
    for code in methods.get("__init__", ()):
        text = summarize_code(code).text
        arguments = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
        # Each statement that ends in `self.name = ...` and reads a constructor argument.
        for match in re.finditer(r"((?:(?!STORE_|POP_TOP)\S+ )*)STORE_ATTR:(\w+) ", text):
            if any(f"LOAD_FAST:{argument} " in match[1] for argument in arguments):
                state.discard(match[2])
    if dataclasses.is_dataclass(cls):
        state -= {field.name for field in dataclasses.fields(cls) if field.init}
    return _GYMNASIUM_STATE.union(state)


def _iterate_code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_code_objects(constant)


def _format_instructions(instructions: list[dis.Instruction]) -> str:
    """One `OPCODE:argument` token for each instruction, with superinstructions split."""
    tokens = []
    for item in instructions:
        opname = re.sub("_BORROW|_CHECK", "", item.opname).replace("SMALL_INT", "CONST")
        if len(parts := re.findall("[A-Z]+_FAST", opname)) == 2:
            tokens += [f"{part}:{name} " for part, name in zip(parts, item.argval, strict=True)]
        else:
            argument = item.argrepr if opname == "BINARY_OP" else item.argval
            is_simple = isinstance(argument, str | int) and re.fullmatch(r"\S+", str(argument))
            tokens.append(f"{opname}:{argument if is_simple else '?'} ")
    return "".join(tokens)


def _parse_attributes(text: str) -> list[str]:
    return re.findall(r"LOAD_ATTR:(\w+)", text)
