"""Reading the annotations of a plugin's parameters, however they are written."""

import inspect
import pathlib
import typing
from annotationlib import Format, ForwardRef, call_evaluate_function
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, NewType, TypeAliasType, Union

# Plugins often import these names under TYPE_CHECKING, where they do not exist at run time.
_STANDARD_NAMES = {
    "Path": Path,
    "pathlib": pathlib,
    "PathLike": PathLike,
    "Mapping": Mapping,
    "Sequence": Sequence,
}


@lru_cache(maxsize=256)
def get_signature(factory: Callable[..., Any]) -> inspect.Signature:
    """Return the signature of `factory`. An annotation with an undefined name is a `ForwardRef`."""
    signature = inspect.signature(factory, annotation_format=Format.FORWARDREF)
    function = factory.__init__ if isinstance(factory, type) else factory  # type: ignore[misc]
    namespace = _STANDARD_NAMES | getattr(inspect.unwrap(function), "__globals__", {})
    parameters = [
        parameter.replace(annotation=_evaluate_annotation(parameter.annotation, namespace))
        for parameter in signature.parameters.values()
    ]
    return signature.replace(parameters=parameters)


def _evaluate_annotation(annotation: Any, namespace: dict[str, Any]) -> Any:
    if isinstance(annotation, str):
        annotation = ForwardRef(annotation)
    if isinstance(annotation, ForwardRef):
        return annotation.evaluate(globals=namespace, format=Format.FORWARDREF)
    return annotation


def iterate_alternatives(annotation: Any) -> Iterator[Any]:
    """Yield each type that `annotation` accepts, through unions, aliases and `Annotated`."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Union:
        nested = arguments
    elif origin is Annotated:
        nested = arguments[:1]
    elif isinstance(annotation, NewType):
        nested = (annotation.__supertype__,)
    elif isinstance(annotation, TypeAliasType):
        nested = (_get_alias_value(annotation),)
    elif isinstance(origin, TypeAliasType):
        value = _get_alias_value(origin)
        nested = (value[arguments] if getattr(value, "__parameters__", ()) else value,)
    elif isinstance(annotation, ForwardRef):
        value = _evaluate_annotation(annotation, dict(_STANDARD_NAMES))
        nested = (Any if isinstance(value, ForwardRef) else value,)
    else:
        yield annotation
        return
    for item in nested:
        yield from iterate_alternatives(item)


def _get_alias_value(alias: TypeAliasType) -> Any:
    return call_evaluate_function(alias.evaluate_value, Format.FORWARDREF)
