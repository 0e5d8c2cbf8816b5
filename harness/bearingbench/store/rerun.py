"""`rerun.toml`: the benchmark of a run, with every effective parameter."""

from typing import Any

import msgspec
import tomli_w

from bearingbench.store.info import RunInfo


def format_rerun_file(info: RunInfo) -> str:
    """Return `info.benchmark` as TOML, with `info.plugin_defaults` added to each entry."""

    def add_defaults(kind: str, entry: Any) -> Any:
        if isinstance(entry, list | tuple):
            return [add_defaults(kind, item) for item in entry]
        if not isinstance(entry, dict):
            return entry
        defaults = info.plugin_defaults.get(f"{kind} {entry['use']}", {})
        explicit_names = {*entry, *entry.get("grid", ())}
        return entry | {key: value for key, value in defaults.items() if key not in explicit_names}

    table = msgspec.to_builtins(info.benchmark)
    for kind in ("dataset", "preprocessor", "detector", "metric", "perturbation"):
        table[f"{kind}s"] = add_defaults(kind, table[f"{kind}s"])
    table["protocol"]["thresholds"] = add_defaults("threshold", table["protocol"]["thresholds"])
    table["protocol"]["splits"] = [
        add_defaults("split", split.to_table()) if split.is_plugin else entry
        for entry, split in zip(table["protocol"]["splits"], info.settings.all_splits, strict=True)
    ]
    return tomli_w.dumps(_replace_none(table))


def _replace_none(value: Any) -> Any:
    """Return `value` with each None replaced by "None", because TOML has no null.

    A parameter that needs None then fails validation, instead of silently taking its default.
    """
    if isinstance(value, dict):
        return {key: _replace_none(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_replace_none, value))
    return "None" if value is None else value
