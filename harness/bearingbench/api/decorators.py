"""The decorators that make a class or function a plugin."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, get_args

from bearingbench.api.errors import suggestion
from bearingbench.api.plugin import PLUGIN_ATTRIBUTE, Kind, Plugin
from bearingbench.api.tags import (
    METADATA_FIELDS,
    RECORD_FIELDS,
    VIEWS,
    MetricInput,
    PerturbationRole,
    PerturbationTags,
)


def dataset[T: Callable[..., Any]](
    name: str, *, simulated: bool = False, cacheable: bool = False
) -> Callable[[T], T]:
    """Register a class whose `records()` yields `Record`s.

    Args:
        name: Its name in benchmark files.
        simulated: Leaderboards then mark its results as simulated.
        cacheable: Later runs may reuse the signals that its code produces; see `detector`.
    """
    return _make_decorator("dataset", name, ("records",), simulated=simulated, cacheable=cacheable)


def preprocessor[T: Callable[..., Any]](
    name: str,
    *,
    gives: Literal["features", "spectrogram", "signal", "shaft_hz"] = "features",
    needs: str | Sequence[str] = "signal",
    on: Literal["windows", "records"] = "windows",
    deterministic: bool = False,
    cacheable: bool = False,
    imports: Sequence[str] = (),
) -> Callable[[T], T]:
    """Register a class with `transform`, and with `fit` if it learns from training windows.

    Args:
        name: Its name in benchmark files.
        gives: The view that it produces. With `on="records"` that is the signal, and `"shaft_hz"`
            lets it also replace the shaft speed for later preprocessors and the detector.
        needs: The views and metadata that it reads; see `detector`. With `on="records"`, it may
            also need the `tachometer`.
        on: `"records"` passes it each whole record as a `Signal`, before windows are cut.
        deterministic: It draws no random numbers, so one output serves all seeds.
        cacheable: Later runs may reuse its output; see `detector`.
        imports: See `detector`.
    """
    on_records = _validate_choices("on", on, ("windows", "records")) == ("records",)
    if on_records:
        # It always reads the signal, and so depends on the preprocessors before it.
        needs = _validate_choices("needs", needs, VIEWS + RECORD_FIELDS)
        needs = tuple(dict.fromkeys(("signal", *needs)))
    else:
        needs = _validate_choices("needs", needs, VIEWS + METADATA_FIELDS)
    return _make_decorator(
        "preprocessor",
        name,
        ("transform",),
        gives="signal" if on_records else _validate_choices("gives", gives, VIEWS)[0],
        needs=needs,
        on_records=on_records,
        gives_speed=gives == "shaft_hz",
        deterministic=deterministic,
        cacheable=cacheable,
        imports=imports,
    )


def detector[T: Callable[..., Any]](
    name: str,
    *,
    needs: str | Sequence[str] = "features",
    deterministic: bool = False,
    trained: bool = True,
    uses_faults: bool = False,
    sequential: bool = False,
    slow: bool = False,
    cacheable: bool = False,
    imports: Sequence[str] = (),
    altered: str = "",
) -> Callable[[T], T]:
    """Register a class with `fit` and `score`.

    Args:
        name: Its name in benchmark files.
        needs: One or several of the views `signal`, `features` and `spectrogram`, and of the
            metadata `shaft_hz` and `fault_orders`.
        deterministic: It draws no random numbers, so one fit serves all seeds.
        trained: With False, it needs no `fit`.
        uses_faults: The call becomes `fit(train, faults)`. `faults` may be empty.
        sequential: `score` is called once per snapshot, in time order, and may keep state.
        slow: Its cells start early, until their times are known.
        cacheable: Later runs may reuse its output. Set it if the output depends only on its
            input, its source and local imports, library versions, its parameters, and the
            content of its `Path` parameters.
        imports: Libraries that it loads by other means than an `import` statement in its own
            source. They are imported before timing starts and before random seeds are set.
        altered: How it differs from the method that it is named after. Leaderboards show this.
    """
    return _make_decorator(
        "detector",
        name,
        ("fit", "score") if trained else ("score",),
        needs=_validate_choices("needs", needs, VIEWS + METADATA_FIELDS),
        deterministic=deterministic,
        trained=trained,
        uses_faults=uses_faults,
        sequential=sequential,
        slow=slow,
        cacheable=cacheable,
        imports=imports,
        altered=altered,
    )


def metric[T: Callable[..., Any]](
    name: str,
    *,
    needs: MetricInput = "alarms",
    higher_is_better: bool = True,
    per_state: bool = False,
    ceiling: float | None = None,
    percent: bool = False,
) -> Callable[[T], T]:
    """Register a function from an `Outcome` to a number, or to None where it is undefined.

    Args:
        name: Its name in benchmark files.
        needs: What the outcome must hold: `scores` alone, `alarms`, `events`, a `trend`, the
            bearing's whole `life`, the `lives` of all bearings, the alarms of the `confounders`,
            the curve of each of the injected `faults` or `nuisances`, or all the `evidence` from
            healthy recordings.
        higher_is_better: The direction in which it ranks.
        per_state: It is also computed for each state of a fault, or of a confounder.
        ceiling: The largest value that it can measure. Tables show larger ones as "> ceiling".
        percent: It is a fraction that tables and charts show as a percentage, as for alarm rates.
    """
    return _make_decorator(
        "metric",
        name,
        (),
        needs=_validate_choices("needs", needs, get_args(MetricInput)),
        higher_is_better=higher_is_better,
        per_state=per_state,
        ceiling=ceiling,
        percent=percent,
    )


def threshold[T: Callable[..., Any]](name: str) -> Callable[[T], T]:
    """Register a class with `limit`, and with `statistic` if it tracks the scores over time.

    Args:
        name: Its name in benchmark files.
    """
    return _make_decorator("threshold", name, ("limit",))


def perturbation[T: Callable[..., Any]](
    name: str,
    *,
    role: PerturbationRole = "fault",
    levels: Sequence[float] = PerturbationTags.levels,
    needs_faults: bool = False,
    cacheable: bool = False,
) -> Callable[[T], T]:
    """Register a class with `apply`, or with `choose` if its role is `training`.

    Args:
        name: Its name in benchmark files.
        role: A `fault` should raise alarms, a `nuisance` should change no alarm, and a change
            to `training` means a new fit.
        levels: The levels to apply, unless the benchmark file sets `levels`. They are in dB, or
            for `training` a fraction.
        needs_faults: It is skipped for a unit that has no faulty recordings.
        cacheable: Later runs may reuse its output; see `detector`.
    """
    return _make_decorator(
        "perturbation",
        name,
        ("choose",) if role == "training" else ("apply",),
        role=_validate_choices("role", role, get_args(PerturbationRole))[0],
        levels=tuple(levels),
        needs_faults=needs_faults,
        cacheable=cacheable,
    )


def split[T: Callable[..., Any]](name: str, *, time_ordered: bool = True) -> Callable[[T], T]:
    """Register a class with `assign_roles`. Its tables are marked as not the standard protocol.

    Args:
        name: Its name in benchmark files.
        time_ordered: Within each bearing or recording, training precedes calibration, which
            precedes evaluation. The harness verifies it. With False, the split counts as leaky,
            and skips sequential detectors and running thresholds.
    """
    return _make_decorator("split", name, ("assign_roles",), time_ordered=time_ordered)


def _validate_choices(
    parameter: str, value: str | Iterable[str], allowed: tuple[str, ...]
) -> tuple[str, ...]:
    """Return `value` as a tuple, or raise ValueError if an item of it is not in `allowed`."""
    choices = (value,) if isinstance(value, str) else tuple(value)
    for choice in choices:
        if choice not in allowed:
            raise ValueError(f"{parameter}={choice!r} is unknown. {suggestion(choice, allowed)}")
    return choices


def _make_decorator[T: Callable[..., Any]](
    kind: Kind, name: str, required_methods: tuple[str, ...], **tags: Any
) -> Callable[[T], T]:
    if not isinstance(name, str) or not name.strip():
        raise TypeError(f'a {kind} needs a name, not {name!r}: write @bb.{kind}("my-name")')

    def mark_as_plugin(factory: T) -> T:
        for method in required_methods:
            if not hasattr(factory, method):
                raise TypeError(f"the {kind} {name!r} has no {method}() method")
        if kind == "preprocessor":
            tags["learns"] = hasattr(factory, "fit")
            if tags["learns"] and tags["on_records"]:
                raise TypeError(
                    f'the preprocessor {name!r} has on="records", so it cannot have a fit() method'
                )
        if kind == "threshold":
            tags["running"] = hasattr(factory, "statistic")
        summary = (factory.__doc__ or "").strip().partition("\n")[0]
        setattr(factory, PLUGIN_ATTRIBUTE, Plugin(kind, name, factory, summary, **tags))
        return factory

    return mark_as_plugin
