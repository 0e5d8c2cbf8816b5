"""Checks of detectors, including sequential and pretrained ones."""

import copy

import numpy as np

from bearingbench.api.attribution import Attribution
from bearingbench.pipeline.scoring import Scorer, has_snapshot_scoring
from bearingbench.registry.generators import seed_everything
from bearingbench.testing.check_context import Check, is_close
from bearingbench.testing.samples import (
    EVALUATION_ROWS,
    FAULTY_ROWS,
    HEALTHY_ROWS,
    OTHER_MACHINE_ROWS,
    TRAIN_ROWS,
)
from bearingbench.testing.window_checks import (
    SEED,
    WINDOW_CHECKS,
    FittedPlugin,
    WindowCheckContext,
    has_valid_output,
)

_REPETITION_COUNT = 10


def _has_correct_sign(context: WindowCheckContext) -> bool:
    healthy, faulty = np.split(context.output, [len(HEALTHY_ROWS)])
    # By indicator: the fraction of pairs in which the faulty window is higher, minus the reverse.
    concordance = np.sign(faulty[:, None] - healthy).mean(axis=(0, 1))
    return bool((concordance > -0.1).all())


def _has_continuous_scores(context: WindowCheckContext) -> bool | None:
    if getattr(context.fitted.instance, "boundary", None) is not None:
        return None
    return not np.isin(context.output, (-1, 0, 1)).all()


def _is_sensitive_to_training(context: WindowCheckContext) -> bool | None:
    if not context.configured.tags.trained:
        return None
    training_data = context.create_training_data(train_rows=OTHER_MACHINE_ROWS)
    return not context.is_output_reproduced(training_data)


def _is_sensitive_to_pretraining(context: WindowCheckContext) -> bool | None:
    if not hasattr(context.configured.plugin.factory, "pretrain"):
        return None
    training_data = context.create_training_data(pretrain_rows=TRAIN_ROWS)
    return not context.is_output_reproduced(training_data)


def _has_valid_attributions(context: WindowCheckContext) -> bool | None:
    if not hasattr(context.configured.plugin.factory, "explain_score"):
        return None
    attributions = context.fitted.instance.explain_score(context.create_windows(FAULTY_ROWS[:1]))
    return isinstance(attributions, list) and all(
        isinstance(attribution, Attribution) for attribution in attributions
    )


def _has_independent_copies(context: WindowCheckContext) -> bool | None:
    if not context.is_sequential:
        return None
    fitted = FittedPlugin(context.configured, context.create_training_data())
    outputs = []
    for _ in range(2):
        seed_everything(SEED)
        outputs.append(fitted.compute_output(context.create_windows(EVALUATION_ROWS)))
    return is_close(*outputs)


def _supports_snapshot_batches(context: WindowCheckContext) -> bool | None:
    if not context.is_sequential:
        return None
    output = context.fitted.compute_output(context.create_windows(EVALUATION_ROWS), snapshot_size=4)
    return len(output) == len(EVALUATION_ROWS)


def _has_equivalent_snapshot_scoring(context: WindowCheckContext) -> bool | None:
    if not (context.is_sequential and has_snapshot_scoring(type(context.fitted.instance))):
        return None
    windows = context.create_windows(EVALUATION_ROWS)
    expected = context.fitted.compute_output(windows, snapshot_size=2)
    detector = copy.deepcopy(context.fitted.instance)
    actual = Scorer().score_sequentially(detector, windows, np.arange(len(windows)) // 2)
    return is_close(actual.T, expected)


def _is_stationary(context: WindowCheckContext) -> bool | None:
    """Repeat the same healthy windows. If the detector's state decays, its scores converge."""
    if not context.is_sequential:
        return None
    windows = context.create_windows(np.tile(HEALTHY_ROWS, _REPETITION_COUNT))
    repetitions = np.split(context.fitted.compute_output(windows), _REPETITION_COUNT)
    middle, last = repetitions[_REPETITION_COUNT // 2 - 1], repetitions[-1]
    increase = (last - middle).mean(axis=0)
    tolerance = last.std(axis=0) + 1e-5 * np.abs(last).max(axis=0)
    return bool((increase <= tolerance).all())


DETECTOR_CHECKS = [
    Check(
        "shape and finiteness",
        has_valid_output,
        "score() must return one finite number per window.",
    ),
    Check(
        "sign",
        _has_correct_sign,
        "Windows with large impacts scored below healthy windows. Negate the score.",
    ),
    Check(
        "graded scores",
        _has_continuous_scores,
        "score() returns only labels, such as 0 and 1. The threshold is a percentile of healthy "
        "scores, so a few healthy 1s put it at 1, and then nothing can alarm. Return a continuous "
        'score, or set self.boundary in fit() and rank with rules = ["own"].',
    ),
    Check(
        "use of the training data",
        _is_sensitive_to_training,
        "Other training data gave the same scores. Use what fit() learns, or set trained=False.",
    ),
    Check(
        "use of pretraining",
        _is_sensitive_to_pretraining,
        "Other pretraining data gave the same scores. Let fit() build on what pretrain() learns.",
    ),
    Check(
        "attributions",
        _has_valid_attributions,
        "explain_score() must return a list of bb.Attribution for Windows of one row.",
    ),
    Check(
        "separate copies",
        _has_independent_copies,
        "Each bearing starts from a copy.deepcopy of the fitted detector, and one copy changed "
        "another. Keep the state on self, not on the class or module.",
    ),
    Check(
        "whole snapshots",
        _supports_snapshot_batches,
        "One call of score() gets all the windows of a snapshot. Return a score for each.",
    ),
    Check(
        "several snapshots",
        _has_equivalent_snapshot_scoring,
        "score_snapshots() must return what score() returns for one snapshot after another.",
        requires=("separate copies", "whole snapshots"),
    ),
    Check(
        "a steady signal",
        _is_stationary,
        "The score kept increasing on a stationary healthy signal, so in time it would alarm on "
        "any bearing. Let the state decay, and do not count calls.",
        requires=("separate copies",),
    ),
    *(check._replace(requires=(*check.requires, "separate copies")) for check in WINDOW_CHECKS),
]
