"""Generate reference/api.md from the public docstrings. Usage: python docs/make_reference.py"""

import inspect
import re
from annotationlib import Format
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import bearingbench as bb
from bearingbench.api import hookspecs

PAGE = Path(__file__).parent / "reference" / "api.md"
INTRODUCTION = """\
# Python API

Every name on this page is an attribute of `bearingbench`, which the examples import as `bb`.
[Running benchmarks](../guide/running-benchmarks.md#run-from-python) and
[Writing plugins](../guide/writing-plugins.md) show the API in use, and the [glossary](glossary.md)
defines the terms. `python docs/make_reference.py` generates this page from the docstrings."""
HOOKS_INTRODUCTION = """\
## Hooks

To implement a hook, decorate a module-level function with `hookimpl`, which is pluggy's marker. The
module must be a plugin file, or be named by an entry point in the group `bearingbench`. The plugin
decorators implement the first seven hooks automatically."""
# A name belongs to the first section whose pattern matches its module.
SECTION_PATTERNS = {
    "Running and loading": r"\.(runner|reporting|refitting|testing|monitoring|archiving)\.",
    "Decorators": r"\.(decorators|plugin)$",
    "Plugin interfaces": r"\.contracts$",
    "Data types": r"\.(attribution|records|windows|outcome|seeding|splitting|readers|figure)$",
    "Utilities and errors": "",
}
LABEL_ENTRY = """\
### `Label`

`"healthy"`, `"faulty"`, `"unclear"` or `"confounder"`."""


def render_page() -> str:
    """Return the Markdown text of the whole page."""
    sections: dict[str, list[str]] = {title: [] for title in SECTION_PATTERNS}
    for name in sorted(bb.__all__, key=str.swapcase):  # Functions sort before classes.
        if name == "Label":  # A type alias has no docstring.
            sections["Data types"].append(LABEL_ENTRY)
        elif name != "hookimpl":  # HOOKS_INTRODUCTION describes it.
            value = getattr(bb, name)
            sections[find_section(value.__module__)].append(render_entry(name, value))

    parts = [INTRODUCTION]
    for title, entries in sections.items():
        parts += [f"## {title}", *entries]
    parts += [HOOKS_INTRODUCTION, render_hooks()]
    return "\n\n".join(parts) + "\n"


def find_section(module: str) -> str:
    """Return the title of the section for a name that is defined in `module`."""
    return next(title for title, pattern in SECTION_PATTERNS.items() if re.search(pattern, module))


def render_entry(name: str, value: Any) -> str:
    """Return the heading and description of the function or class `value`, exported as `name`."""
    if inspect.isclass(value):
        parts = [f"### `{name}`", render_docstring(value), render_members(value)]
    else:
        signature = f"```text\nbb.{format_signature(name, value)}\n```"
        parts = [f"### `{name}()`", signature, render_docstring(value)]
    return "\n\n".join(part for part in parts if part)


def render_members(cls: type) -> str:
    """Return a list of the public methods and properties of `cls` that have a docstring."""
    items = []
    bases = [base for base in cls.__mro__ if base.__module__.startswith("bearingbench.")]
    for name, member in (item for base in bases for item in vars(base).items()):
        is_public = not name.startswith("_") or name == "__call__"
        if not is_public or not member.__doc__:
            continue
        if isinstance(member, property | cached_property):
            items.append(render_list_item(name, member))
        elif inspect.isfunction(member):
            items.append(render_list_item(format_signature(name, member), member))
    return "\n".join(items)


def render_hooks() -> str:
    """Return a list of the hook specifications."""
    return "\n".join(
        render_list_item(format_signature(name, hook), hook)
        for name, hook in vars(hookspecs).items()
        if name.startswith("bearingbench_")
    )


def render_list_item(label: str, value: Any) -> str:
    """Return a list item with `label` as code, followed by the docstring of `value`."""
    description = render_docstring(value).replace("\n\n", "\n").replace("\n", "\n  ")
    return f"- `{label}`: {description}"


def format_signature(name: str, function: Callable[..., Any]) -> str:
    """Return `name` with the parameters of `function`, without annotations or `self`."""
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{signature.replace(parameters=parameters, return_annotation=signature.empty)}"


def render_docstring(value: Any) -> str:
    """Return the docstring of `value` as Markdown, with sections such as `Args:` as lists."""
    text = inspect.getdoc(value) or ""
    text = re.sub(r"\n {8,}", " ", text)  # Join continuation lines.
    text = re.sub(r"(?m)^ {4}([\w(), *]+): ", r"- `\1`: ", text)
    text = re.sub(r"(?m)^(Args|Attributes):\n", "", text)
    return re.sub(r"(?m)^([A-Z][\w ]+:)\n-", r"\1\n\n-", text)  # A list needs a blank line first.


if __name__ == "__main__":
    PAGE.write_text(render_page(), "utf-8")
