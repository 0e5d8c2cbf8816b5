"""Decoding what `serialization` encodes.

A file cannot select a function to call. An object comes from its class's `from_state`, or is
allocated empty and given its attributes, as `copy` does.
"""

from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from bearingbench.pipeline.allowlist import (
    SAFE_CONSTRUCTORS,
    ClassAllowlist,
    ClassName,
    SerializationError,
    has_explicit_state,
)
from bearingbench.pipeline.serialization import has_safe_constructor

_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


class Deserializer:
    """Decodes values whose classes `allowlist` allows, from `arrays`. Tensors are on the CPU."""

    def __init__(self, allowlist: ClassAllowlist, arrays: dict[str, np.ndarray]) -> None:
        self._allowlist = allowlist
        self._arrays = arrays
        self._memo: dict[int, Any] = {}  # the decoded objects, by object number

    def decode(self, encoded: Any) -> Any:
        """Return the value of `encoded`. Call it in the order of `Serializer.encode`."""
        if not isinstance(encoded, list):
            return encoded
        kind, object_number, *content = encoded
        # A mutable object enters the memo before it is filled, since its content may refer to it.
        value: Any
        if kind == "list":
            value = self._memo[object_number] = []
            self._fill_container(value, items=content[0], pairs=[])
        elif kind == "dict":
            value = self._memo[object_number] = {}
            self._fill_container(value, items=[], pairs=content[0])
        elif kind in ("object", "constructed"):
            value = self._decode_object(kind, object_number, content)
        else:
            value = self._memo[object_number] = self._decode_value(kind, content)
        return value

    def _decode_object(self, kind: str, object_number: int, content: list[Any]) -> Any:
        name, arguments, state, items, pairs = content
        cls: Any = self._allowlist.find_class(tuple(name))
        if kind == "constructed" and not has_safe_constructor(tuple(name), cls):
            raise SerializationError(f"the constructor of {cls.__name__} is not trusted")
        arguments = map(self.decode, arguments)
        value = cls.__new__(cls, *arguments) if kind == "object" else cls(*arguments)
        self._memo[object_number] = value
        state = self.decode(state)
        if state is not None:
            _set_attributes(value, state)
        self._fill_container(value, items=items, pairs=pairs)
        return value

    def _fill_container(self, container: Any, items: list[Any], pairs: list[Any]) -> None:
        for item in items:
            container.append(self.decode(item))
        for encoded_key, item in pairs:
            key = self.decode(encoded_key)
            container[key] = self.decode(item)

    def _restore_from_state(self, name: ClassName, version: int, state: Any) -> Any:
        cls: Any = self._allowlist.find_class(name)
        if not has_explicit_state(cls):
            raise SerializationError(
                f"it holds explicit state for {cls.__name__}, which has no state_version here"
            )
        if version > cls.state_version:
            raise SerializationError(
                f"it holds version {version} of the state of {cls.__name__}, whose state_version "
                f"is {cls.state_version} here. Upgrade the {name[0]} to open it"
            )
        return cls.from_state(state, version)

    def _decode_value(self, kind: str, content: list[Any]) -> Any:
        encoded: list[Any] = [kind, *content]
        match encoded:
            case "same", object_number:
                return self._memo[object_number]
            case "state", name, version, state:
                return self._restore_from_state(tuple(name), version, self.decode(state))
            case "tuple", items:
                return tuple(map(self.decode, items))
            case "class", name if tuple(name) in SAFE_CONSTRUCTORS:
                return self._allowlist.find_class(tuple(name))
            case "objects", shape, items:
                return np.fromiter(map(self.decode, items), object).reshape(shape)
            case "array", *array:
                return self._load_array(*array)
            case "scalar", *array:
                return self._load_array(*array)[()]
            case "dtype", *array:
                return self._load_array(*array).dtype
            case "scalar type", *array:
                return self._load_array(*array).dtype.type
            case "bytes", *array:
                return self._load_array(*array).tobytes()
            case "random state", encoded_state:
                state = self.decode(encoded_state)
                random_state = np.random.RandomState(_make_bit_generator(state))
                random_state.set_state(state)  # the state also has a cached normal deviate
                return random_state
            case "generator", state:
                return np.random.Generator(_make_bit_generator(self.decode(state)))
            case "path", text:
                return Path(text)
            case ("readers",):
                return self._allowlist.registry.readers
            case "tensor", requires_grad, is_channels_last, *array:
                return _make_tensor(self._load_array(*array), requires_grad, is_channels_last)
            case "tensor bits", name, requires_grad, is_channels_last, *array:
                bits = self._load_array(*array)
                return _make_tensor(bits, requires_grad, is_channels_last, _find_dtype(name))
            case "tensor type name", name:
                return _find_dtype(name)
            case "tensor type", *array:
                return import_module("torch").from_numpy(self._load_array(*array)).dtype
            case ("device",):
                return import_module("torch").device("cpu")
        raise SerializationError(f"the kind of value {kind!r} is not trusted")

    def _load_array(
        self, key: str, descriptor: Any, shape: list[int], is_column_major: bool
    ) -> np.ndarray:
        dtype = np.lib.format.descr_to_dtype(descriptor)
        flat = np.frombuffer(self._arrays[key], dtype)  # this refuses a dtype that holds pointers
        return flat.reshape(shape, order="F" if is_column_major else "C").copy("K")


def _set_attributes(value: Any, state: Any) -> None:
    if hasattr(value, "__setstate__"):
        value.__setstate__(state)
        return
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    if attributes:
        vars(value).update(attributes)
    for name, item in slots.items():
        object.__setattr__(value, name, item)


def _make_bit_generator(state: dict[str, Any]) -> Any:
    name = state["bit_generator"]
    if name not in _BIT_GENERATORS:
        raise SerializationError(f"the generator {name!r} is not trusted")
    generator = getattr(np.random, name)()
    generator.state = state
    return generator


def _find_dtype(name: str) -> Any:
    """Return the torch dtype whose `str` is `name`, such as "torch.bfloat16"."""
    torch = import_module("torch")
    dtype = vars(torch).get(name.removeprefix("torch."))
    if not isinstance(dtype, torch.dtype):
        raise SerializationError(f"the tensor dtype {name!r} is not trusted")
    return dtype


def _make_tensor(
    array: np.ndarray, requires_grad: bool | None, is_channels_last: bool, dtype: Any = None
) -> Any:
    """Return a `Parameter`, or a plain tensor if `requires_grad` is None.

    With a `dtype`, `array` holds the bits of its values as integers of the same size.
    """
    torch = import_module("torch")
    memory_format = torch.channels_last if is_channels_last else torch.contiguous_format
    tensor = torch.from_numpy(array).clone(memory_format=memory_format)
    if dtype is not None:
        tensor = tensor.view(dtype)
    return tensor if requires_grad is None else torch.nn.Parameter(tensor, requires_grad)
