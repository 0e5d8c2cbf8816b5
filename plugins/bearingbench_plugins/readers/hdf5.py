"""The reader of HDF5 files, with the attributes that netCDF and the CF conventions define."""

import math
from typing import Any

import numpy as np

import bearingbench as bb
from bearingbench_plugins.readers.limits import get_array_bytes, validate_size
from bearingbench_plugins.readers.timing import is_rate_name
from bearingbench_plugins.readers.variables import UnreadableVariable, read_variables, split_fields

_FILL_ATTRIBUTES = "_FillValue", "missing_value"
_VALUE_ATTRIBUTES = *_FILL_ATTRIBUTES, "scale_factor", "add_offset"


def read_hdf5(path: str) -> bb.Recording:
    """Read each dataset of the file at `path`, with its rate, unit, scale, offset and fill."""
    import h5py

    variables: dict[str, Any] = {}
    fill_values: set[float] = set()
    with h5py.File(path) as file:
        nodes = list_nodes(path, file)
        for node_name, node in nodes.items():
            name = node_name.replace("/", ".")
            keys = list(node.attrs)
            for key in keys:
                if is_rate_name(key) or key.lower() in ("unit", "units"):
                    variables[f"{name}.{key}"] = node.attrs[key]
            if isinstance(node, h5py.Dataset):
                attributes = {key: node.attrs[key] for key in keys if key in _VALUE_ATTRIBUTES}
                variables[name], dataset_fill_values = _read_dataset(node, attributes)
                fill_values.update(dataset_fill_values)
    recording = read_variables(path, variables)
    if fill_values:
        _validate_no_missing_samples(path, recording, fill_values)
    return recording


def list_nodes(path: str, file: Any) -> dict[str, Any]:
    """Return the groups and datasets of the open `h5py.File` `file`, by name.

    Raises:
        InputError: The datasets exceed the size limit. The message names `path`.
    """
    import h5py

    nodes = {"": file}
    file.visititems(nodes.__setitem__)
    datasets = (node for node in nodes.values() if isinstance(node, h5py.Dataset))
    sizes = (get_array_bytes(dataset.size or 0, dataset.dtype.itemsize) for dataset in datasets)
    validate_size(path, sum(sizes))
    return nodes


def _read_dataset(dataset: Any, attributes: dict[str, Any]) -> tuple[Any, list[float]]:
    """Return the scaled values, with NaN for missing ones, and the fill values that occurred."""
    if not _is_fully_written(dataset):
        return UnreadableVariable("some or all of its declared samples were never written"), []
    values = dataset[()]
    if dataset.dtype.names:
        return split_fields(values), []
    if dataset.dtype.kind not in "iuf" or not dataset.size:
        return values, []
    fill_values = _find_fill_values(dataset, attributes, values)
    if fill_values:
        values = np.where(np.isin(values, fill_values), np.nan, values)
    if "scale_factor" in attributes or "add_offset" in attributes:
        scale = np.asarray(attributes.get("scale_factor", 1), float)
        values = values * scale + attributes.get("add_offset", 0)
    return values, fill_values


def _is_fully_written(dataset: Any) -> bool:
    """Return whether all of `dataset` has storage. HDF5 reads the rest as its fill value."""
    if not dataset.size or dataset.is_virtual:
        return True
    if dataset.chunks is None:
        return bool(dataset.id.get_storage_size())
    sizes = zip(dataset.shape, dataset.chunks, strict=True)
    chunk_count = math.prod(math.ceil(length / chunk_length) for length, chunk_length in sizes)
    return dataset.id.get_num_chunks() >= chunk_count


def _find_fill_values(dataset: Any, attributes: dict[str, Any], values: np.ndarray) -> list[float]:
    """Return the markers of missing samples that `dataset` declares and `values` contains."""
    markers = [
        marker
        for key in _FILL_ATTRIBUTES
        for marker in np.ravel(attributes.get(key, ()))
        if isinstance(marker, np.number)
    ]
    # HDF5's own fill value is not reserved, so it is a marker only outside the signal's range.
    if dataset.fillvalue and not values.min() < dataset.fillvalue < values.max():
        markers.append(dataset.fillvalue)
    stored_markers = map(values.dtype.type, markers) if values.dtype.kind == "f" else markers
    return [marker.item() for marker in stored_markers if (values == marker).any()]


def _validate_no_missing_samples(
    path: str, recording: bb.Recording, fill_values: set[float]
) -> None:
    for name, values in recording.channels.items():
        missing = np.flatnonzero(np.isnan(values)) + 1
        if len(missing):
            markers = " or ".join(f"{value:g}" for value in sorted(fill_values))
            raise bb.InputError(
                f"{path}: {len(missing)} of samples {missing[0]} to {missing[-1]} of the channel "
                f"{name} hold the _FillValue {markers}, which marks a missing sample. Save the "
                "complete segments as separate files."
            )
