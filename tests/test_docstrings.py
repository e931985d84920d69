"""The API reference is built from the docstrings of the public names, so each must agree with its signature."""

import inspect
import re
from functools import cached_property

import altair
import pytest

import bayesloom

HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}$", re.MULTILINE)


def sections(docstring):
    """Split a NumPy-style docstring into its summary, and the text under each heading."""
    summary, *rest = HEADING.split(docstring)
    return summary.strip(), dict(zip(rest[::2], rest[1::2], strict=True))


def documented_parameters(text):
    """Map each name in a Parameters section to whether anything is said of it."""
    entries = re.findall(r"^(\S[^:\n]*)(:.*)?((?:\n +.*)*)", text, re.MULTILINE)
    return {name.strip(" *\\"): bool(kind or words) for names, kind, words in entries for name in names.split(",")}


def faults(docstring, function=None):
    """List how a docstring falls short of the function that it describes."""
    summary, found = sections(docstring or "")
    if not summary:
        return ["has no docstring"]
    if function is None:
        return []
    # Unwrapping gives the signature as it is written, where `**options` has not been spelt out.
    signature = inspect.signature(inspect.unwrap(function))
    declared = [name for name in signature.parameters if name not in ("self", "cls") and name[0] != "_"]
    documented = documented_parameters(found.get("Parameters", "") + found.get("Other Parameters", ""))
    listed = [f"does not document {name}" for name in declared if not documented.get(name)]
    listed += [f"documents {name}, which it does not take" for name in documented if name not in declared]
    returns_nothing = signature.return_annotation in (None, "None") or function.__name__ in ("__init__", "__new__")
    if not returns_nothing and not (found.get("Returns", "") + found.get("Yields", "")).strip():
        listed.append("has no Returns section")
    return listed


def is_ours(value):
    return getattr(value, "__module__", "").startswith("bayesloom")


def exported_objects():
    """List the classes and functions of `bayesloom`, and of the modules that it exports, such as `charts`."""
    values = [getattr(bayesloom, name) for name in bayesloom.__all__]
    for module in list(filter(inspect.ismodule, values)):
        values += [getattr(module, name) for name in dir(module) if not name.startswith("_")]
    return list(dict.fromkeys(value for value in values if callable(value) and is_ours(value)))


def public_members(kind):
    """Yield each public method and property that a class has from this package: its name, and a method's function."""
    for name in (name for name in dir(kind) if not name.startswith("_")):
        member = inspect.getattr_static(kind, name)
        if isinstance(member, property | cached_property):
            if is_ours(member.fget if isinstance(member, property) else member.func):
                yield name, None
        elif inspect.isfunction(function := getattr(member, "__func__", member)) and is_ours(function):
            yield name, function


def returned_classes(exported):
    """List the classes that users are handed and never make, such as a job or a report."""
    functions = [value for value in exported if not inspect.isclass(value)]
    functions += [function for kind in filter(inspect.isclass, exported) for _, function in public_members(kind)]
    # An override that has no docstring of its own may return a narrower type, which is no promise to users.
    results = (inspect.signature(function).return_annotation for function in functions if function and function.__doc__)
    kinds = dict.fromkeys(kind for kind in results if inspect.isclass(kind) and is_ours(kind) and kind not in exported)
    # Users treat a chart as Altair's, which Altair documents.
    return [kind for kind in kinds if not issubclass(kind, altair.SchemaBase)]


def class_faults(kind, constructor=None):
    listed = faults(inspect.cleandoc(vars(kind).get("__doc__") or ""), constructor)
    for name, function in public_members(kind):
        listed += [f"{name} {fault}" for fault in faults(inherited_docstring(kind, name), function)]
    return listed


def inherited_docstring(kind, name):
    """An override that has no docstring takes that of the member that it overrides."""
    members = (vars(base)[name] for base in kind.__mro__ if name in vars(base))
    texts = (member.__doc__ for member in members if callable(member) or hasattr(member, "__get__"))
    return inspect.cleandoc(next(filter(None, texts), ""))


EXPORTED = exported_objects()


@pytest.mark.parametrize("value", EXPORTED, ids=lambda value: value.__name__)
def test_a_public_name_is_documented(value):
    if inspect.isclass(value):
        found = class_faults(value, value.__init__ if is_ours(value.__init__) else None)
    else:
        found = faults(inspect.getdoc(value), value)
    assert not found, "\n".join(found)


@pytest.mark.parametrize("kind", returned_classes(EXPORTED), ids=lambda kind: kind.__name__)
def test_what_a_public_function_returns_is_documented(kind):
    found = class_faults(kind)
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    ("docstring", "expected"),
    [
        (None, ["has no docstring"]),
        ("Scale.\n\nParameters\n----------\nx, by : float\n\nReturns\n-------\nfloat", []),
        ("Scale.\n\nParameters\n----------\nx : float\n\nReturns\n-------\nfloat", ["does not document by"]),
        ("Scale.\n\nParameters\n----------\nx : float\nby\n\nReturns\n-------\nfloat", ["does not document by"]),
        ("Scale.\n\nParameters\n----------\nx, by : float\n", ["has no Returns section"]),
        (
            "Scale.\n\nParameters\n----------\nx, by, to : float\n\nReturns\n-------\nfloat",
            ["documents to, which it does not take"],
        ),
    ],
)
def test_each_kind_of_fault_is_found(docstring, expected):
    def scale(x: float, by: float) -> float:
        return x * by

    assert faults(docstring, scale) == expected
