"""The `units` parameter."""

from collections.abc import Collection, Sequence

import bearingbench as bb


def select_units(requested: Sequence[str] | None, available: Collection[str]) -> list[str]:
    """Return the `requested` units of `available` in natural order, or all if none is requested.

    The comparison ignores letter case.
    """
    if not requested:
        return sorted(available, key=bb.natural_order)
    units_by_lowercase = {unit.lower(): unit for unit in available}
    selected = set()
    for unit in requested:
        name = str(unit)
        if name.lower() not in units_by_lowercase:
            raise bb.InputError(f"units: there is no {unit!r}. {bb.suggestion(name, available)}")
        selected.add(units_by_lowercase[name.lower()])
    return sorted(selected, key=bb.natural_order)
