"""The package uses others through their public interfaces only."""

import ast
from pathlib import Path

import pytest

import hybridsearcher

SOURCES = {path: ast.parse(path.read_text("utf-8")) for path in Path(hybridsearcher.__file__).parent.rglob("*.py")}
NAMED_TUPLE = {"_asdict", "_replace", "_fields", "_make"}  # Documented, despite the underscore.
BY_NAME = {"getattr", "setattr", "hasattr", "delattr"}
READS = {"get", "keys", "values", "items", "copy"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def own_names(tree):
    """The private names that the code itself defines, on its own classes and objects."""
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                yield name
            case ast.Name(id=name, ctx=ast.Store()):
                yield name
            case ast.Attribute(value=ast.Name(id="self" | "cls"), attr=name, ctx=ast.Store()):
                yield name


def is_module_table(node):
    return ast.unparse(node) == "sys.modules"


def offences(tree, own):
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                paths = [alias.name for alias in names]
            case ast.ImportFrom(module=str(module), names=names):
                paths = [f"{module}.{alias.name}" for alias in names]
            case _:
                paths = []
        for parts in (path.split(".") for path in paths):
            if parts[0] in ("ctypes", "cffi") or (parts[0] != "hybridsearcher" and any(map(is_private, parts))):
                yield node
        match node:
            case ast.Attribute(value=value, attr=name) if is_module_table(value) and name not in READS:
                yield node
            case ast.Subscript(value=value, ctx=ast.Store() | ast.Del()) if is_module_table(value):
                yield node
            case ast.Attribute(attr=name) if is_private(name) and name not in own:
                yield node
            case ast.Call(func=ast.Name(id=call), args=[_, ast.Constant(value=str(name)), *_]) if call in BY_NAME:
                if is_private(name) and name not in own:
                    yield node


def area_of(path):
    """A driver may not hide a vendor's private name behind one that another part of the package happens to define."""
    parts = path.relative_to(Path(hybridsearcher.__file__).parent).parts
    return parts[:2] if parts[0] == "drivers" and len(parts) > 2 else parts[:1] if parts[0] == "models" else ()


def test_no_private_name_faked_module_or_foreign_function():
    own = {}
    for path, tree in SOURCES.items():
        own.setdefault(area_of(path), set(NAMED_TUPLE)).update(own_names(tree))
    inherited = set(own_names(SOURCES[Path(hybridsearcher.__file__).parent / "drivers" / "contract.py"]))
    found = [
        f"{path}:{node.lineno}: {ast.unparse(node)}"
        for path, tree in SOURCES.items()
        for node in offences(tree, own[area_of(path)] | inherited)
    ]
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    "code",
    [
        "pool._get_conn()",
        "session._retry_connection = False",
        "getattr(connection, '_sock', None)",
        "from urllib3._collections import HTTPHeaderDict",
        "from vendor import _helper",
        "import ctypes",
        "sys.modules['pandas'] = fake",
        "sys.modules.setdefault('pandas', fake)",
    ],
)
def test_the_check_finds(code):
    tree = ast.parse(code)
    assert list(offences(tree, set(own_names(tree))))
