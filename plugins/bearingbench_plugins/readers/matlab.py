"""The reader of MATLAB files of every version."""

import os
import struct
import warnings
import zlib
from typing import Any

import numpy as np

import bearingbench as bb
from bearingbench_plugins.readers.hdf5 import list_nodes
from bearingbench_plugins.readers.limits import validate_size
from bearingbench_plugins.readers.variables import UnreadableVariable, read_variables

_HEADER_BYTES = 128
_BYTE_ORDER_OF_V5 = {b"\0\1IM": "<", b"\1\0MI": ">"}  # by the header's last four bytes
_V73_MARKERS = b"\0\2IM", b"\2\0MI"
_MI_COMPRESSED = 15
_OBJECT_REFERENCE = 0xDD000000  # the first uint32 of what v7.3 stores for an object
_OBJECT = UnreadableVariable(
    "it is a MATLAB object, such as a table, timetable or string, which only MATLAB can read. "
    "Save samples as a numeric array, as in `x = T.Variables; save('x.mat', 'x')`"
)


def read_mat(path: str) -> bb.Recording:
    """Read the numeric arrays of the MATLAB file at `path`."""
    import pymatreader

    with open(path, "rb") as file:
        marker = file.read(_HEADER_BYTES)[-4:]
    if marker in _V73_MARKERS:
        import h5py

        with h5py.File(path) as container:
            list_nodes(path, container)  # validates the declared size
    elif marker in _BYTE_ORDER_OF_V5:
        validate_size(path, _sum_variable_bytes(path, _BYTE_ORDER_OF_V5[marker]))
    with warnings.catch_warnings():  # it warns of each object, which `left_out` reports
        warnings.filterwarnings("ignore", category=UserWarning, module="pymatreader")
        variables = pymatreader.read_mat(path, ignore_fields=["#subsystem#"])
    # pymatreader returns the variables of v7.3 in an order that differs between processes.
    return read_variables(path, _normalize_value(variables, sort_keys=marker in _V73_MARKERS))


def _sum_variable_bytes(path: str, byte_order: str) -> int:
    """Return the uncompressed size of a v5 file's variables, from their tags alone."""
    tag = struct.Struct(f"{byte_order}II")  # data type, byte count
    total_bytes = 0
    with open(path, "rb") as file:
        offset, file_bytes = _HEADER_BYTES, os.path.getsize(path)
        while offset + tag.size <= file_bytes:
            file.seek(offset)
            data_type, byte_count = tag.unpack(file.read(tag.size))
            offset += tag.size + byte_count
            if offset > file_bytes:
                raise ValueError("its last variable is incomplete")
            if data_type == _MI_COMPRESSED:
                inner_tag = zlib.decompressobj().decompress(file.read(4096), tag.size)
                _, byte_count = tag.unpack(inner_tag)
            total_bytes += byte_count
    return total_bytes


def _normalize_value(value: Any, sort_keys: bool) -> Any:
    """Return `value` with each MATLAB object marked, and its fields sorted if `sort_keys`."""
    if _is_object(value):
        return _OBJECT
    if isinstance(value, dict):
        keys = sorted(value, key=bb.natural_order) if sort_keys else value
        return {key: _normalize_value(value[key], sort_keys) for key in keys}
    if isinstance(value, list):
        return [_normalize_value(item, sort_keys) for item in value]
    return value


def _is_object(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype == np.uint32 and value.size > 0 and value.flat[0] == _OBJECT_REFERENCE
    return value is None or (isinstance(value, dict) and "_TypeSystem" in value)
