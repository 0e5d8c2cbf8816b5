"""Rendering the evidence page and the status page, and the text that they share."""

import os
from pathlib import Path
from typing import Any

from bearingbench.monitoring.events import format_current_time
from bearingbench.pipeline.container import write_atomically

_AGE_UNITS = (("d", 86_400), ("h", 3600), ("min", 60))


def write_page(path: Path, template_name: str, **variables: Any) -> None:
    """Write the template `template_name` to `path`, with its `variables` escaped as HTML."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        trim_blocks=True,
    )
    environment.filters |= {"age": format_age, "basename": os.path.basename}
    html = environment.get_template(template_name).render(now=format_current_time(), **variables)
    write_atomically(path, html.encode(errors="backslashreplace"))


def format_age(seconds: float | None) -> str:
    """Return an age in `seconds` in the largest unit that it holds twice, such as "36 h"."""
    if seconds is None:
        return ""
    for unit, unit_seconds in _AGE_UNITS:
        if seconds >= 2 * unit_seconds:
            return f"{seconds // unit_seconds:.0f} {unit}"
    return "< 2 min"
