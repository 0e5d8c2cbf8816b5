"""Encoding fitted objects as JSON and arrays.

None, a bool, a number or a string is its own encoding. Any other value is a list of a kind, an
object number and its content. An object that occurs again is encoded as a reference to that number.
"""

import copyreg
import json
import sys
from collections.abc import Iterable
from enum import Enum
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from safetensors import SafetensorError

from bearingbench.api.readers import Readers
from bearingbench.pipeline.allowlist import (
    SAFE_CONSTRUCTORS,
    ClassAllowlist,
    ClassName,
    SerializationError,
    has_explicit_state,
)
from bearingbench.pipeline.container import encode_container

_JSON_TYPES = (type(None), bool, int, float, str)
_CODE_TYPES = (FunctionType, BuiltinFunctionType, MethodType, ModuleType, np.ufunc)
_NUMPY_FLOAT_DTYPES = ("torch.float16", "torch.float32", "torch.float64")


class Serializer:
    """Encodes values whose classes `allowlist` allows, and collects their arrays in `arrays`."""

    def __init__(self, allowlist: ClassAllowlist) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._allowlist = allowlist
        # Object numbers by `id`. Holding each object keeps its `id` from being reused.
        self._memo: dict[int, tuple[int, Any]] = {}
        # The top-level attributes, such as "detector.model", each with its encoding.
        self._encoded_attributes: list[tuple[str, Any]] = []

    def encode(self, value: Any, path: str) -> Any:
        """Return the JSON encoding of `value`. Errors name it `path`, such as "detector.model"."""
        if type(value) in _JSON_TYPES:
            return value
        if type(value) is tuple:
            return ["tuple", None, self._encode_items(value, path)]
        if id(value) in self._memo:
            return ["same", None, self._memo[id(value)][0]]
        object_number = len(self._memo)
        self._memo[id(value)] = object_number, value
        try:
            encoded = self._encode_library_value(value, path) or self._encode_object(value, path)
        except SerializationError:
            raise
        except Exception as error:  # from a plugin or a library, such as torch for a sparse tensor
            raise SerializationError(f"{path}: {type(error).__name__}: {error}") from error
        kind, *content = encoded
        return [kind, object_number, *content]

    def to_bytes(self, kind: str, content: dict[str, Any]) -> bytes:
        """Return a container of `kind` with `arrays` and `content`, which holds the encodings."""
        try:
            return encode_container(kind, content, self.arrays)
        except SafetensorError as error:  # the arrays are valid, so the header is too large
            sizes = (
                (len(json.dumps(encoded, separators=(",", ":"))), path)
                for path, encoded in self._encoded_attributes
            )
            size, path = max(sizes)
            raise SerializationError(
                f"{path} takes {size / 1e6:.0f} MB as JSON, which puts the file's header over "
                "safetensors' limit of 100 MB. Keep large data in a few NumPy arrays"
            ) from error

    def _encode_items(self, items: Iterable[Any], path: str) -> list[Any]:
        return [self.encode(item, path) for item in items]

    def _encode_pairs(self, pairs: Iterable[tuple[Any, Any]], path: str) -> list[Any]:
        encoded_pairs = []
        for key, value in pairs:
            encoded_pair = [self.encode(key, path), self.encode(value, f"{path}.{key}")]
            encoded_pairs.append(encoded_pair)
            if "." not in path:
                self._encoded_attributes.append((f"{path}.{key}", encoded_pair))
        return encoded_pairs

    def _encode_object(self, value: Any, path: str) -> list[Any]:
        if type(value) is list:
            return ["list", self._encode_items(value, path)]
        if type(value) is dict:
            return ["dict", self._encode_pairs(value.items(), path)]
        if isinstance(value, _CODE_TYPES):
            raise SerializationError(f"{path} is a function or a module, and code is never saved")
        try:
            name = self._allowlist.get_class_name(value if isinstance(value, type) else type(value))
        except SerializationError as error:
            raise SerializationError(f"{path}: {error}") from error
        if isinstance(value, type):
            if name not in SAFE_CONSTRUCTORS:
                raise SerializationError(f"{path} is a class, and code is never saved")
            return ["class", name]
        if has_explicit_state(type(value)):
            return ["state", name, value.state_version, self.encode(value.get_state(), path)]
        return self._encode_reduced_object(value, name, path)

    def _encode_reduced_object(self, value: Any, name: ClassName, path: str) -> list[Any]:
        """Encode `value` by the protocol of `copy` and `pickle`, unless that calls a function."""
        reduced: list[Any] = [*value.__reduce_ex__(4), None, None, None]
        factory, arguments, state, items, pairs = reduced[:5]
        # scikit-learn's compiled classes wrap `__new__` in a function named `newObj`.
        if factory is copyreg.__newobj__ or factory.__name__ == "newObj":  # type: ignore[attr-defined]
            kind = "object"
            arguments = arguments[1:]
        elif factory is type(value) and has_safe_constructor(name, factory):
            kind = "constructed"
        else:
            raise SerializationError(
                f"{path}: a {type(value).__qualname__} is rebuilt by code, which is never saved"
            )
        return [
            kind,
            name,
            self._encode_items(arguments, path),
            self.encode(state, path),
            self._encode_items(items or (), path),
            self._encode_pairs(pairs or (), path),
        ]

    def _encode_library_value(self, value: Any, path: str) -> list[Any] | None:
        if type(value) in (np.ndarray, np.memmap):
            if value.dtype == object:
                return ["objects", value.shape, self._encode_items(value.flat, path)]
            return ["array", *self._add_array(value)]
        if isinstance(value, np.generic):
            return ["scalar", *self._add_array(value)]
        if isinstance(value, np.dtype):
            return ["dtype", *self._add_array(np.zeros(0, value))]
        if isinstance(value, type) and issubclass(value, np.generic):
            return ["scalar type", *self._add_array(np.zeros(0, value))]
        if type(value) is bytes:
            return ["bytes", *self._add_array(np.frombuffer(value, np.uint8))]
        if type(value) is np.random.RandomState:
            return ["random state", self.encode(value.get_state(legacy=False), path)]
        if type(value) is np.random.Generator:
            return ["generator", self.encode(value.bit_generator.state, path)]
        if isinstance(value, PurePath):
            return ["path", value.as_posix()]
        if isinstance(value, Readers):
            return ["readers"]
        return self._encode_torch_value(value) if "torch" in sys.modules else None

    def _encode_torch_value(self, value: Any) -> list[Any] | None:
        torch = sys.modules["torch"]
        if type(value) in (torch.Tensor, torch.nn.Parameter):
            requires_grad = value.requires_grad if type(value) is torch.nn.Parameter else None
            # The memory layout selects the convolution kernel, and so affects the rounding.
            is_channels_last = value.dim() == 4 and value.stride(1) == 1
            tensor = value.detach().cpu().contiguous()
            if _has_numpy_dtype(value.dtype):
                array = self._add_array(tensor.numpy(force=True))
                return ["tensor", requires_grad, is_channels_last, *array]
            bits = tensor.view(torch.uint8 if value.itemsize == 1 else torch.int16)
            array = self._add_array(bits.numpy())
            return ["tensor bits", str(value.dtype), requires_grad, is_channels_last, *array]
        if type(value) is torch.dtype:
            if _has_numpy_dtype(value):
                return ["tensor type", *self._add_array(torch.zeros(0, dtype=value).numpy())]
            return ["tensor type name", str(value)]
        return ["device"] if type(value) is torch.device else None

    def _add_array(self, value: Any) -> list[Any]:
        """Add `value` to `arrays`. Return its key, dtype, shape and whether it is column-major."""
        array = np.asarray(value)
        is_column_major = array.flags.f_contiguous and not array.flags.c_contiguous
        stored = np.ascontiguousarray(array.T if is_column_major else array)
        if array.dtype.kind not in "biuf" or array.itemsize > 8 or not array.dtype.isnative:
            stored = np.frombuffer(stored.tobytes(), np.uint8)  # safetensors lacks this dtype
        key = str(len(self.arrays))
        self.arrays[key] = stored
        return [key, np.lib.format.dtype_to_descr(array.dtype), array.shape, is_column_major]


def has_safe_constructor(name: ClassName, cls: type) -> bool:
    """Return whether deserialization may call `cls`, whose name in the file is `name`."""
    return name in SAFE_CONSTRUCTORS or issubclass(cls, Enum)


def _has_numpy_dtype(dtype: Any) -> bool:
    """Return False for torch's bfloat16, and for its floats of 8 bits or fewer."""
    return not dtype.is_floating_point or str(dtype) in _NUMPY_FLOAT_DTYPES
