"""A bearing's fault orders: its fault frequencies divided by the shaft frequency."""

import math
from collections.abc import Mapping
from numbers import Real

from bearingbench.api.errors import InputError

_GEOMETRY_EXAMPLE = "elements=9,ratio=0.2,angle=0"


def compute_fault_orders(
    element_count: int, element_diameter: float, pitch_diameter: float, contact_degrees: float = 0.0
) -> dict[str, float]:
    """Return the orders `bpfo`, `bpfi`, `bsf` and `ftf` of a bearing whose outer race is fixed.

    Args:
        element_count: The number of rolling elements in a row.
        element_diameter: In the unit of `pitch_diameter`.
        pitch_diameter: Of the circle through the elements' centres.
        contact_degrees: The contact angle.
    """
    ratio = element_diameter / pitch_diameter * math.cos(math.radians(contact_degrees))
    return {
        "bpfo": element_count / 2 * (1 - ratio),
        "bpfi": element_count / 2 * (1 + ratio),
        "bsf": pitch_diameter / element_diameter / 2 * (1 - ratio**2),
        "ftf": (1 - ratio) / 2,
    }


def resolve_fault_orders(
    fault_orders: Mapping[str, float] | None, geometry: Mapping[str, float] | None
) -> dict[str, float] | None:
    """Return the user's `fault_orders`, or those of the user's `geometry`, or None."""
    if fault_orders is not None and geometry is not None:
        raise InputError("--fault-orders and --geometry both give the fault orders; use one")
    if geometry is not None:
        return _convert_geometry(_validate_numbers("--geometry", geometry))
    if fault_orders is None:
        return None
    orders = _validate_numbers("--fault-orders", fault_orders)
    for name, order in orders.items():
        if order <= 0:
            raise InputError(f"--fault-orders: {name} must be above 0, not {order:g}")
    return orders


def _validate_numbers(option: str, values: Mapping[str, float]) -> dict[str, float]:
    if not isinstance(values, Mapping) or not values:
        raise InputError(f"{option} must map names to numbers, not {values!r}")
    for name, value in values.items():
        if not (isinstance(value, Real) and math.isfinite(value)):
            raise InputError(f"{option}: {name} must be a finite number, not {value!r}")
    return {str(name).lower(): float(value) for name, value in values.items()}


def _convert_geometry(geometry: dict[str, float]) -> dict[str, float]:
    if geometry.keys() - {"angle"} != {"elements", "ratio"}:
        raise InputError(
            f"--geometry has {', '.join(geometry)}; it takes elements, ratio and optionally angle, "
            f"such as {_GEOMETRY_EXAMPLE}"
        )
    elements, ratio, angle = geometry["elements"], geometry["ratio"], geometry.get("angle", 0.0)
    if elements < 3 or not elements.is_integer():
        raise InputError(f"--geometry: elements must be a whole number from 3, not {elements:g}")
    if not 0 < ratio < 1:
        raise InputError(
            "--geometry: ratio is the element diameter over the pitch diameter, so it must be "
            f"between 0 and 1, not {ratio:g}"
        )
    if not 0 <= angle <= 90:
        raise InputError(f"--geometry: angle must be from 0 to 90 degrees, not {angle:g}")
    return compute_fault_orders(int(elements), ratio, 1.0, angle)
