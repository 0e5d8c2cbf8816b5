"""Pickling plugins and their parameters, for a worker or for a content key."""

import dis
import io
import pickle
from functools import cached_property
from importlib import import_module
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from bearingbench.cache.keys import compute_key

_TRACKING_ID_LENGTH = 32  # of the random ID that cloudpickle gives a class


class SerializedArgument[T]:
    """A task argument, `value`, that is pickled once. Only `deserialize` loads its code."""

    def __init__(self, value: T) -> None:
        self._value = value

    @cached_property
    def payload(self) -> bytes:
        return _Pickler().serialize_value(self._value)

    def deserialize(self) -> T:
        """Return a copy of the value that shares no object or class with any other copy."""
        return pickle.loads(self.payload)

    def __getstate__(self) -> dict[str, bytes]:
        return {"payload": self.payload}


def compute_key_and_imports(value: object) -> tuple[str, tuple[str, ...]]:
    """Return the content key of `value`, and the names of the modules that using it imports."""
    pickler = _KeyPickler()
    return compute_key(pickler.serialize_value(value)), tuple(sorted(pickler.modules))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Omits class tracking IDs, so that each load creates new classes instead of reusing them."""

    def __init__(self) -> None:
        self._buffer = io.BytesIO()
        super().__init__(self._buffer, pickle.HIGHEST_PROTOCOL)

    def serialize_value(self, value: object) -> bytes:
        self.dump(value)
        return self._buffer.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType) and type(value) is not ModuleType:
            return import_module, (value.__name__,)  # cloudpickle rejects a module subclass
        reduced = super().reducer_override(value)
        if not isinstance(value, type) or reduced is NotImplemented or len(reduced) == 2:
            return reduced
        constructor, (*arguments, tracking_id, extra), *rest = reduced
        assert len(tracking_id) == _TRACKING_ID_LENGTH
        return constructor, (*arguments, None, extra), *rest


class _KeyPickler(_Pickler):
    """Pickles code without its file name, and collects the modules that it refers to."""

    def __init__(self) -> None:
        super().__init__()
        self.modules: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            self._collect_imports(value)
            # A notebook's code has a different file name in every kernel.
            return tuple, ((value.co_code, value.co_consts, value.co_names, value.co_varnames),)
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
        elif isinstance(value, type | FunctionType) and value.__module__:
            self.modules.add(value.__module__)
        return super().reducer_override(value)

    def _collect_imports(self, code: CodeType) -> None:
        module = ""
        for instruction in dis.get_instructions(code):
            if instruction.opname == "IMPORT_NAME":
                module = instruction.argval
                self.modules.add(module)
            elif instruction.opname == "IMPORT_FROM":
                self.modules.add(f"{module}.{instruction.argval}")
