"""Everything public has a docstring that describes each of its parameters. The reference is built from these."""

import re
from pathlib import Path

import griffe
import pytest

SOURCE = Path(__file__).parents[1] / "src"
MODULES = ["", ".fusion", ".evaluation", ".migration", ".models", ".drivers"]
ADAPTERS = {
    "langchain": ["HybridVectorStore", "HybridRetriever"],
    "llama_index": ["HybridVectorStore", "HybridRetriever"],
    "haystack": ["HybridDocumentStore", "HybridRetriever"],
}
OPTIONS = {"warnings": False}
POINTER = re.compile(r"See\s`([\w.]+)`\.")


@pytest.fixture(scope="module")
def package():
    return griffe.load("hybridsearcher", search_paths=[SOURCE], docstring_parser="google", docstring_options=OPTIONS)


def resolved(member):
    return member.final_target if member.is_alias else member


def public(package):
    """Each public class and function, and each method or property of those classes."""
    modules = [package.modules_collection[f"hybridsearcher{name}"] for name in MODULES]
    members = [module[str(name)] for module in modules for name in module.exports]
    members += [package[f"integrations.{module}.{name}"] for module, names in ADAPTERS.items() for name in names]
    members += [package["testing.Kit"], package["testing.Suite"]]
    for member in map(resolved, members):
        if member.is_class or member.is_function:
            yield member
        if member.is_class:
            for name, inner in member.all_members.items():
                if (inner.is_function or "property" in inner.labels) and (name[0] != "_" or name == "__call__"):
                    yield resolved(inner)


def listed(member, package):
    """The names under Args and Attributes, also in the docstring that this one points to."""
    if not member.docstring:
        return set()
    sections = [section for section in member.docstring.parsed if section.kind.value in ("parameters", "attributes")]
    names = {entry.name.lstrip("*") for section in sections for entry in section.value if entry.description}
    if pointer := POINTER.search(member.docstring.value):
        places = [member.parent, package, package["migration"], package["drivers"]]
        place = next(place for place in places if pointer[1].split(".")[0] in place.members)
        names |= listed(resolved(place[pointer[1]]), package)
    return names


def faults(member, package):
    if not member.docstring:
        # An adapter's method inherits the docstring of the framework's method that it implements.
        if not (".integrations." in member.path and member.parent.is_class and member.parent.bases):
            yield "has no docstring"
        return
    if member.is_attribute:
        return
    described = listed(member, package)
    if member.is_class:
        described = described.union(*(listed(base, package) for base in member.mro()))
        described |= {name for name, inner in member.all_members.items() if inner.is_attribute and inner.docstring}
    # `measures` is a private shortcut between filters.
    wanted = {parameter.name for parameter in member.parameters} - {"self", "cls", "measures"}
    if member.is_class and not wanted and {"NamedTuple", "BaseRetriever"} & set(map(str, member.bases)):
        wanted = {name for name, inner in member.attributes.items() if inner.annotation}
    if member.name == "search" and "options" in wanted:  # Each option must be listed, not just `**options`.
        wanted = {parameter.name for parameter in package["Query"].parameters} - {"self"}
    if missing := sorted(wanted - described):
        yield f"does not describe {', '.join(missing)}"


def test_every_public_parameter_is_described(package):
    found = {f"{member.path} {fault}" for member in public(package) for fault in faults(member, package)}
    assert not found, "\n".join(sorted(found))


def test_a_parameter_that_is_left_out_is_noticed(package):
    code = 'def find(text, limit):\n    """Find.\n\n    Args:\n        text: The words.\n    """'
    with griffe.temporary_visited_module(code, docstring_parser="google") as module:
        assert list(faults(module["find"], package)) == ["does not describe limit"]
