"""The label, machine, condition and speed of each recording, from the package's metadata.

`recordings` is a DataFrame of that metadata, with one row per recording. A result per recording is
a Series with the same index.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

import bearingbench as bb

_STATE_BY_FAULT_TYPE = {
    "inner": "inner-race",
    "outer": "outer-race",
    "rolling_element": "rolling-element",
    "cage": "cage",
    "bearing": "bearing",
}
_ORDER_COLUMNS = ["bpfo", "bpfi", "bsf", "ftf"]
_MAX_EQUIVALENT_RATIO = 1.03  # speeds, loads and fault orders within this ratio count as equal

# The package has no standard columns for these properties; these are the names its datasets use.
MACHINE_COLUMNS = ("rig", "setup", "case", "gear_type", "field_data")
SEGMENT_COLUMNS = ("segment", "chunk")
_LIFE_COLUMNS = ("time_s", "shaft_cycles")
_SETTING_COLUMNS = (
    *("speed_profile", "speed_setting", "supply", "supply_hz", "lp_rpm", "hp_rpm", "velocity"),
    *("load", "load_position", "load_state", "belt_tension", "added_mass_g"),
    *("bearing_type", "bearing_model", "cage", "study", "subset", "section"),
    *("sensor_position", "mic_location", "phone", "phone_mounting", "stethoscope"),
    *("disturbance", "factory_noise"),
)


def parse_bearing_faults(fault_type: str, fault_location: str) -> list[tuple[str, str]]:
    """Return the state and location of each fault that has a bearing's type, or is in a bearing.

    Args:
        fault_type: The package's types, joined by "+".
        fault_location: One location for all types, or one for each, joined by "+".
    """
    types = fault_type.split("+")
    locations = fault_location.split("+")
    if len(locations) == 1:
        locations *= len(types)
    return [
        (_STATE_BY_FAULT_TYPE.get(name, name), location)
        for name, location in zip(types, locations, strict=True)
        if name in _STATE_BY_FAULT_TYPE or ("bearing" in location and name != "unknown")
    ]


def make_blank_column(table: Any) -> Any:
    """Return an empty string for each row of `table`, a DataFrame with a `recording_id` column."""
    return table["recording_id"].str[:0]


def format_machine_filters(recordings: Any, extra_columns: Sequence[str]) -> Any:
    """Return the content of the `where` table that selects the machine of each of `recordings`.

    It names those of `MACHINE_COLUMNS` and `extra_columns` that vary.
    """
    filters = make_blank_column(recordings)
    for column in (*MACHINE_COLUMNS, *extra_columns):
        if column in recordings and recordings[column].nunique() > 1:
            filters = filters + f', {column} = "' + recordings[column].astype(str) + '"'
    return filters.str.removeprefix(", ")


def is_run_to_failure(recordings: Any) -> bool:
    """Return whether `recordings` are unlabelled snapshots over the lives of bearings."""
    return "run_id" in recordings and any(column in recordings for column in _LIFE_COLUMNS)


def is_field_history(recordings: Any) -> bool:
    """Return whether `recordings` are labelled, dated measurements of machines in service."""
    return "measured_at" in recordings and any(column in recordings for column in MACHINE_COLUMNS)


def compute_times(recordings: Any) -> Any:
    """Return the bearing's age at each of `recordings`, or None if the dataset has no times.

    The unit is seconds, or revolutions if the dataset counts `shaft_cycles`.
    """
    import pandas as pd

    if is_run_to_failure(recordings):
        return recordings.filter(_LIFE_COLUMNS).iloc[:, 0].astype(float)
    if not is_field_history(recordings):
        return None
    dates = pd.to_datetime(recordings["measured_at"], format="mixed", errors="coerce", utc=True)
    invalid_texts = recordings["measured_at"][dates.isna()]
    if len(invalid_texts):
        raise bb.InputError(f"measured_at {invalid_texts.iloc[0]!r} is not a date")
    first_dates = dates.groupby(recordings["bearing"]).transform("min")
    return (dates - first_dates).dt.total_seconds()


def format_conditions(recordings: Any, has_times: bool) -> Any:
    """Return the operating condition of each of `recordings`, named by every setting that varies.

    If `has_times` is true, the speed is the only setting that is considered.
    """
    has_names = "operating_condition" in recordings
    conditions = recordings["operating_condition"] if has_names else make_blank_column(recordings)
    conditions = conditions.astype(str)
    columns = ["speed_rpm"] if has_times else [*_SETTING_COLUMNS, "speed_rpm"]
    for column in columns:
        if column not in recordings:
            continue
        values = recordings[column]
        if column in ("load", "speed_rpm") and values.dtype.kind in "if":
            values = values.groupby(conditions).transform(_merge_close_values).map("{:g}".format)
        is_speed = column == "speed_rpm"
        is_varying = values.groupby(conditions).nunique().max() > 1
        if is_varying or (is_speed and not has_names):
            texts = values.astype(str)
            settings = texts + " rpm" if is_speed else f"{column} " + texts
            conditions = conditions + ", " + settings
    return conditions.str.removeprefix(", ")


def _merge_close_values(values: Any) -> Any:
    """Replace each cluster of `values` within `_MAX_EQUIVALENT_RATIO` by its median."""
    tolerance = _MAX_EQUIVALENT_RATIO - 1
    cluster_starts: list[float] = []
    for value in np.unique(values):
        if not cluster_starts or value > cluster_starts[-1] + abs(cluster_starts[-1]) * tolerance:
            cluster_starts.append(value)
    return values.groupby(np.searchsorted(cluster_starts, values, "right")).transform("median")


def compute_shaft_frequencies(recordings: Any) -> Any:
    """Return the frequency in Hz of the bearing's shaft in `recordings`, or 0 where unknown."""
    locations = {location for faults in recordings["faults"] for _, location in faults}
    # The package gives the motor's speed, and no gear ratios.
    locations.discard("gearbox_bearing_input")
    is_geared = any(location.startswith(("gearbox", "axle")) for location in locations)
    if is_geared or "speed_rpm" not in recordings or recordings["speed_rpm"].dtype.kind not in "if":
        return 0.0
    # The speed of any other profile is the peak of a sweep.
    is_constant = recordings.get("speed_profile", "constant") == "constant"
    return recordings["speed_rpm"].clip(lower=0) / 60 * is_constant


def find_fault_orders(signals: Any) -> dict[str, float] | None:
    """Return the fault orders of the monitored bearing, or None if they are unknown or not unique.

    Args:
        signals: The package's metadata, with one row per channel of a recording.
    """
    if "sensor_at_fault" in signals and signals["sensor_at_fault"].any():
        channels_at_fault = signals["channel"][signals["sensor_at_fault"]]
        signals = signals[signals["channel"].isin(channels_at_fault)]
    orders = signals.filter(_ORDER_COLUMNS).select_dtypes("number")
    if orders.empty or (orders.min() <= 0).any():
        return None
    if (orders.max() > _MAX_EQUIVALENT_RATIO * orders.min()).any():
        return None
    return {name: float(order) for name, order in orders.median().items()}


def format_record_names(recordings: Any) -> Any:
    """Return the name of the record that each of `recordings` belongs to.

    That is its own id, unless the dataset has split one acquisition into segments: consecutive
    segments share a name.
    """
    column = next((column for column in SEGMENT_COLUMNS if column in recordings), None)
    # A split keeps the segments of one bearing together, so those need no joining.
    if column is None or "bearing_id" in recordings:
        return recordings["recording_id"]
    segments = recordings.sort_values(column, kind="stable")
    group_keys = [segments["native_label"], segments["condition"]]
    # This difference is constant while the segment numbers are consecutive.
    sequence_keys = segments[column] - segments.groupby(group_keys).cumcount()
    ids = segments["recording_id"].groupby([*group_keys, sequence_keys])
    return ids.transform("first") + " to " + ids.transform("last")
