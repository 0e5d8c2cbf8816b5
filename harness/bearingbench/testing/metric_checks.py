"""Checks of metrics."""

import math

import numpy as np

from bearingbench.api.outcome import Curve, Evidence, Life, Outcome, Timeline
from bearingbench.testing.check_context import Check, CheckContext

_IS_FAULTY = np.arange(120) >= 80
_LEVELS_DB = np.arange(-24.0, 7, 3)
# By `needs` tag: the optional attributes of `Outcome` that a run provides.
_PROVIDED_ATTRIBUTES = {
    "scores": (),
    "alarms": ("alarm",),
    "events": ("alarm", "timeline"),
    "trend": ("trend",),
    "life": ("life",),
    "lives": ("lives",),
    "faults": ("curve",),
    "nuisances": ("curve",),
    "confounders": ("alarm", "confounder_alarm"),
    "evidence": ("evidence",),
}


def _simulate_outcome(skill: float = 1, rows: slice | np.ndarray = slice(None)) -> Outcome:
    """Return `rows` of a detector's outcome. A `skill` of 3 is good, 0 chance, and -3 inverted."""
    rng = np.random.default_rng(0)
    score = (rng.normal(size=len(_IS_FAULTY)) + skill * (2 * _IS_FAULTY - 1))[rows]
    faulty, alarm = _IS_FAULTY[rows].copy(), score > 0
    life_left = np.linspace(1, 0, len(score))
    timeline = Timeline(alarm, ~faulty, faulty, life_left, hours_left=48 * life_left)
    trend = np.cumsum(rng.normal(max(skill, 0), 1, 50))
    accuracy = 1 / (1 + np.exp(-3 * skill))
    recall = accuracy * np.linspace(0, 2, len(_LEVELS_DB)).clip(max=1)
    curve = Curve(_LEVELS_DB.copy(), np.full(len(_LEVELS_DB), 1 - accuracy), recall)
    lives = [
        Life(
            score=np.cumsum(rng.normal(max(skill, 0), 1, len(score))),
            time=np.arange(len(score), dtype=float),
            faulty=faulty,
            evaluated=np.ones(len(score), bool),
        )
        for _ in range(5)
    ]
    return Outcome(
        faulty,
        score,
        alarm=alarm,
        timeline=timeline,
        trend=trend,
        curve=curve,
        confounder_alarm=alarm[~faulty],
        life=lives[0],
        lives=lives,
        evidence=Evidence("simulated > own", faults=[curve], nuisances=[curve]),
    )


def _compute_metric(context: CheckContext, outcome: Outcome) -> float:
    """Call the metric with only the attributes of `outcome` that it declares. None becomes NaN."""
    plugin = context.configured.plugin
    names = _PROVIDED_ATTRIBUTES[plugin.tags.needs[0]]
    attributes = {name: getattr(outcome, name) for name in names}
    declared_outcome = Outcome(outcome.faulty, outcome.score, **attributes)
    value = plugin.factory(declared_outcome, **context.configured.parameters)
    return math.nan if value is None else float(value)


def _ignores_event_labels(context: CheckContext) -> bool:
    """Return whether it is a metric of events that counts a false event like a true one."""
    if context.configured.tags.needs[0] != "events":
        return False
    outcome = _simulate_outcome(skill=3)
    expected = _compute_metric(context, outcome)
    timeline = outcome.timeline
    timeline.healthy, timeline.faulty = timeline.faulty, timeline.healthy
    outcome.faulty = timeline.faulty
    return _compute_metric(context, outcome) == expected


def _has_correct_direction(context: CheckContext) -> bool | None:
    if _ignores_event_labels(context):
        return None
    good, inverted = (_compute_metric(context, _simulate_outcome(skill)) for skill in (3, -3))
    is_reversed = good < inverted if context.configured.tags.higher_is_better else good > inverted
    return not is_reversed  # true too if a value is undefined


def _supports_undefined_cases(context: CheckContext) -> bool:
    constant = _simulate_outcome(skill=0)
    curve = constant.curve
    for array in (constant.alarm, constant.score, constant.trend, curve.false_alarms, curve.recall):
        array[:] = 0
    for life in constant.lives:
        life.score[:] = 0
    constant.confounder_alarm[:] = False
    constant.timeline.hours_left = None
    outcomes = _simulate_outcome(rows=~_IS_FAULTY), _simulate_outcome(rows=_IS_FAULTY), constant
    with np.errstate(all="ignore"):
        values = [_compute_metric(context, outcome) for outcome in outcomes]
    return not any(map(math.isinf, values))


def _is_repeatable(context: CheckContext) -> bool:
    first, second = (_compute_metric(context, _simulate_outcome()) for _ in range(2))
    return first == second


def _is_order_invariant(context: CheckContext) -> bool | None:
    if context.configured.plugin.tags.needs[0] not in ("scores", "alarms"):
        return None
    shuffled = _simulate_outcome(rows=np.random.default_rng(1).permutation(len(_IS_FAULTY)))
    expected = _compute_metric(context, _simulate_outcome())
    return math.isclose(expected, _compute_metric(context, shuffled))


def _has_unmodified_inputs(context: CheckContext) -> bool:
    outcome, expected = _simulate_outcome(), _simulate_outcome()
    _compute_metric(context, outcome)
    names = ("faulty", "score", "alarm", "trend", "confounder_alarm")
    pairs = [(getattr(outcome, name), getattr(expected, name)) for name in names]
    pairs.append((outcome.life.score, expected.life.score))
    return all(np.array_equal(*pair) for pair in pairs)


METRIC_CHECKS = [
    Check(
        "a number",
        lambda context: math.isfinite(_compute_metric(context, _simulate_outcome())),
        "Return one finite number for an ordinary outcome. All its attributes but faulty and "
        "score are None unless `needs` asks for them.",
    ),
    Check(
        "direction",
        _has_correct_direction,
        "A good detector got a worse value than an inverted one. Change higher_is_better.",
    ),
    Check(
        "undefined cases",
        _supports_undefined_cases,
        "With one class only, no alarms or no hours, return None where the value is undefined.",
    ),
    Check(
        "repeatability",
        _is_repeatable,
        "The same outcome gave two values. Seed any generator inside the function.",
    ),
    Check(
        "independence of order",
        _is_order_invariant,
        'The value changed with the order of the windows. For order, declare needs="events".',
        requires=("repeatability",),
    ),
    Check(
        "untouched inputs",
        _has_unmodified_inputs,
        "The outcome is read-only in a run. Copy before sorting.",
    ),
]
