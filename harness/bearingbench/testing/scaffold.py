"""`bearingbench new`: a working plugin to start from."""

import keyword
import re
import sys
from pathlib import Path

import jinja2

from bearingbench.api.errors import InputError
from bearingbench.api.plugin import Kind
from bearingbench.protocol.settings import SPLITS
from bearingbench.registry.registry import Registry

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    keep_trailing_newline=True,
)


def create_plugin(kind: Kind, name: str, as_package: bool) -> str:
    """Write a plugin into the current directory, and return the next steps as text.

    Args:
        kind: The kind of plugin.
        name: Its name in benchmark files, such as "my-detector".
        as_package: Write an installable package with a test, in place of one file.
    """
    module_name = name.lower().replace("-", "_")
    class_name = module_name.title().replace("_", "")
    _validate_name(kind, name, module_name, class_name)
    if as_package:
        target = Path(name)
        plugin_path = target / "src" / module_name / "__init__.py"
        templates = {
            plugin_path: f"{kind}.py",
            target / "tests" / f"test_{module_name}.py": "test.py",
            target / "pyproject.toml": "pyproject.toml",
            target / "tox.ini": "tox.ini",
        }
        commands = [f"pip install -e ./{target}", f"bearingbench check {name}"]
    else:
        target = plugin_path = Path(f"{module_name}.py")
        templates = {plugin_path: f"{kind}.py"}
        commands = [
            f"bearingbench check {target}",
            f"bearingbench run quickstart --plugin {target}",
        ]
    if target.exists():
        raise InputError(f"{target} exists already. Choose another name, or remove it.")
    for path, template_name in templates.items():
        template = _TEMPLATES.get_template(f"{template_name}.jinja")
        text = template.render(name=name, module_name=module_name, class_name=class_name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    return "\n    ".join([f"Wrote {target}. Edit {plugin_path}, then:", *commands])


def _validate_name(kind: Kind, name: str, module_name: str, class_name: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name):
        raise InputError(
            f"name {name!r} must start with a letter, and hold only letters, digits and single "
            "hyphens or underscores between them"
        )
    reserved_names = {*sys.stdlib_module_names, *sys.modules, "bb", "np"}
    is_keyword = keyword.iskeyword(module_name) or keyword.iskeyword(class_name)
    if is_keyword or module_name in reserved_names:
        raise InputError(f"name {name!r} is a Python keyword or module. Choose another name.")
    is_built_in_split = kind == "split" and name in SPLITS
    if is_built_in_split or Registry().has_plugin(kind, name):
        raise InputError(f"there is a {kind} named {name!r} already. Choose another name.")
