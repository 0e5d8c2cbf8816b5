"""Planning a unit's perturbations: which windows each one modifies, at each of its levels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bearingbench.api.errors import InputError
from bearingbench.api.records import is_same_rate
from bearingbench.cache.keys import compute_key, derive_seed
from bearingbench.cache.serialization import SerializedArgument
from bearingbench.config.benchmark import PerturbationEntry
from bearingbench.data.windows.folds import Fold, WindowSelection
from bearingbench.data.windows.perturbed import (
    PerturbationTarget,
    PerturbedShard,
    choose_training_windows,
    format_perturbation_error,
)
from bearingbench.data.windows.perturbed_folds import NO_PERTURBED_WINDOWS, PerturbedWindows
from bearingbench.data.windows.perturbed_snapshots import PerturbedSnapshotShard, find_snapshot_rows
from bearingbench.protocol import CALIBRATION, CONFOUNDER, EVALUATION, FAULTY, HEALTHY, TRAIN
from bearingbench.protocol.segments import choose_injection_segments, compute_amplitudes
from bearingbench.protocol.snapshots import WindowGroups
from bearingbench.protocol.table import find_run_starts

_SHARD_SAMPLES = 4 << 20


class PerturbationLevel(NamedTuple):
    """One level of one perturbation. The fields are those of `PerturbedScores`."""

    perturbation: str
    level: float
    rows: np.ndarray
    segment: np.ndarray


@dataclass
class PerturbationPlan:
    """The perturbations of one unit.

    Attributes:
        windows: The windows of all `levels`, in order.
        levels: The levels of injected faults and nuisances, which reuse the cell's fit.
        refits: The levels of training perturbations, each with the fold of its own fit.
        notes: Why any perturbation or level is skipped.
    """

    windows: PerturbedWindows = NO_PERTURBED_WINDOWS
    levels: list[PerturbationLevel] = field(default_factory=list)
    refits: list[tuple[PerturbationLevel, Fold]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def plan_perturbations(
    entries: Sequence[PerturbationEntry],
    fold: Fold,
    labels: np.ndarray,
    is_trainable: np.ndarray,
    seed: int,
) -> PerturbationPlan:
    """Return the perturbed windows and the additional fits of one unit.

    Args:
        entries: The benchmark's perturbations.
        fold: The unit's fold.
        labels: The label of each scored window of `fold`, shape (windows,).
        is_trainable: Whether each scored window may be trained on, shape (windows,).
        seed: The unit's random seed.
    """
    plan = PerturbationPlan()
    if not entries:
        return plan
    evaluation_rows = np.flatnonzero((fold.roles == EVALUATION) & (labels != CONFOUNDER))
    healthy_rows = evaluation_rows[labels[evaluation_rows] == HEALTHY]
    faulty_rows = evaluation_rows[labels[evaluation_rows] == FAULTY]
    trainable_faulty_rows = faulty_rows[is_trainable[faulty_rows]]
    # Faulty samples can be added to other windows only if the sample rates are equal.
    source_rows = faulty_rows if _has_single_rate(fold, evaluation_rows) else faulty_rows[:0]
    target = _build_target(fold, healthy_rows, source_rows, seed)

    shards: list[PerturbedShard] = []
    for entry in entries:
        label = entry.configured.label
        tags = entry.configured.tags
        is_training = tags.role == "training"
        usable_faulty_rows = trainable_faulty_rows if is_training else source_rows
        if tags.needs_faults and not len(usable_faulty_rows):
            requirement = "faulty recordings"
            if len(faulty_rows):
                requirement += " that are not clipped" if is_training else " at its own rate"
            plan.notes.append(f"{label} is skipped where a unit has no {requirement}.")
        elif is_training:
            _add_refits(plan, entry, fold, trainable_faulty_rows, seed)
        else:
            if tags.role == "fault":
                indexes, segment = choose_injection_segments(
                    fold.decision_step[healthy_rows], entry.profile, np.random.default_rng(seed)
                )
                rows = healthy_rows[indexes]
            else:
                rows, segment = evaluation_rows, fold.run[evaluation_rows]
            amplitudes = compute_amplitudes(fold.decision_step[rows], segment, entry.profile)
            plan.levels += [
                PerturbationLevel(label, level, rows, segment) for level in entry.levels
            ]
            shards += _iterate_shards(entry, fold.window_indices[rows], segment, amplitudes, target)
    plan.windows = _list_perturbed_windows(plan.levels, shards)
    return plan


def reframe_perturbations(
    plan: PerturbationPlan, fold: Fold, output_fold: Fold
) -> PerturbationPlan:
    """Return `plan`, made for `fold`, for the same snapshots in the windows of `output_fold`."""
    snapshot_ids = fold.decision_step

    def reframe_level(level: PerturbationLevel) -> PerturbationLevel:
        level_ids = snapshot_ids[level.rows]
        starts = WindowGroups.from_keys(level_ids, level.segment).starts
        rows, counts = find_snapshot_rows(output_fold, level_ids[starts])
        return level._replace(rows=rows, segment=np.repeat(level.segment[starts], counts))

    levels = list(map(reframe_level, plan.levels))
    shards = [
        PerturbedSnapshotShard.from_shard(shard, fold, output_fold) for shard in plan.windows.shards
    ]
    refits = []
    for level, refit_fold in plan.refits:
        training_ids = fold.get_decision_ids(refit_fold.train.window_indices)
        output_training_ids = output_fold.get_decision_ids(output_fold.train.window_indices)
        kept_indexes = np.flatnonzero(np.isin(output_training_ids, training_ids))
        is_added = np.isin(output_fold.decision_step, training_ids) & (output_fold.roles != TRAIN)
        refits.append(
            _build_refit(
                level.perturbation, level.level, output_fold, kept_indexes, np.flatnonzero(is_added)
            )
        )
    return PerturbationPlan(_list_perturbed_windows(levels, shards), levels, refits, plan.notes)


def _list_perturbed_windows(
    levels: Sequence[PerturbationLevel], shards: Sequence[PerturbedShard]
) -> PerturbedWindows:
    if not levels:
        return NO_PERTURBED_WINDOWS
    segments = [level.segment.astype(int) + (index << 32) for index, level in enumerate(levels)]
    all_rows = np.hstack([level.rows for level in levels])
    return PerturbedWindows(shards, all_rows, np.hstack(segments))


def _has_single_rate(fold: Fold, rows: np.ndarray) -> bool:
    shard_rates = [np.repeat(shard.sample_rates, shard.window_counts) for shard in fold.shards]
    rates = np.concatenate(shard_rates)[fold.window_indices[rows]]
    return is_same_rate(rates.min(), rates.max())


def _build_target(
    fold: Fold, healthy_rows: np.ndarray, source_rows: np.ndarray, seed: int
) -> PerturbationTarget:
    shard_keys = [shard.get_key(with_cuts=True) for shard in fold.shards]
    return PerturbationTarget(
        key=compute_key(shard_keys, fold.key, healthy_rows, source_rows, seed),
        shards=fold.shards,
        calibration_indices=fold.window_indices[fold.roles == CALIBRATION],
        healthy_indices=fold.window_indices[healthy_rows],
        faulty_indices=fold.window_indices[source_rows],
        seed=seed,
    )


def _iterate_shards(
    entry: PerturbationEntry,
    window_indices: np.ndarray,
    segment: np.ndarray,
    amplitudes: np.ndarray,
    target: PerturbationTarget,
) -> Iterator[PerturbedShard]:
    """Repeat the windows for each level of `entry`, and split the concatenation into shards.

    Shards end at record boundaries, because a record filter must see the whole perturbed record.
    """
    window_count = len(window_indices)
    level_count = len(entry.levels)
    segment_starts = find_run_starts(segment)
    segment_lengths = np.diff(segment_starts, append=window_count)
    index_in_segment = np.arange(window_count) - np.repeat(segment_starts, segment_lengths)
    columns = {
        "window_indices": np.tile(window_indices, level_count),
        "levels": np.repeat(entry.levels, window_count),
        "amplitudes": np.tile(amplitudes, level_count),
        "segment": np.tile(segment, level_count),
        "index_in_segment": np.tile(index_in_segment, level_count),
    }

    shard_indexes, record_indexes, _ = target.locate_windows(window_indices).T
    record_starts = find_run_starts((shard_indexes << 32) + record_indexes)
    level_offsets = np.arange(level_count) * window_count
    candidate_starts = (level_offsets[:, None] + record_starts).ravel()
    shard_numbers = candidate_starts // target.count_windows(_SHARD_SAMPLES)
    shard_starts = candidate_starts[find_run_starts(shard_numbers)]

    serialized = SerializedArgument(entry.configured)
    for start, stop in pairwise([*shard_starts.tolist(), level_count * window_count]):
        yield PerturbedShard(
            target=target,
            perturbation=serialized,
            label=entry.configured.label,
            perturbation_key=entry.configured.key,
            **{name: column[start:stop] for name, column in columns.items()},
        )


def _add_refits(
    plan: PerturbationPlan, entry: PerturbationEntry, fold: Fold, faulty_rows: np.ndarray, seed: int
) -> None:
    """Add a fold to `plan` for each level of the training perturbation `entry`.

    Those of `faulty_rows` that are added to the training set are removed from the evaluation.
    Under snapshot decisions, it chooses among whole snapshots.
    """
    label = entry.configured.label
    training_groups = WindowGroups.from_keys(fold.get_decision_ids(fold.train.window_indices))
    faulty_groups = WindowGroups.from_keys(fold.get_decision_ids(fold.window_indices[faulty_rows]))
    for level in entry.levels:
        rng = np.random.default_rng([seed, derive_seed(label)])
        try:
            perturbation = entry.configured.create_instance()
            kept_groups, added_groups = choose_training_windows(
                perturbation, len(training_groups), len(faulty_groups), level, rng
            )
        except InputError:
            raise
        except Exception as error:
            cause = format_perturbation_error(error)
            plan.notes.append(f"{label} at {level:g} is left out of some units: {cause}.")
            continue
        kept_indexes = training_groups.list_windows(kept_groups)
        added_rows = faulty_rows[faulty_groups.list_windows(added_groups)]
        plan.refits.append(_build_refit(label, level, fold, kept_indexes, added_rows))


def _build_refit(
    label: str, level: float, fold: Fold, kept_indexes: np.ndarray, added_rows: np.ndarray
) -> tuple[PerturbationLevel, Fold]:
    """Train on `kept_indexes` of the training windows of `fold`, and on its scored `added_rows`."""
    train = WindowSelection.from_indices(
        fold.shards,
        np.append(fold.train.window_indices[kept_indexes], fold.window_indices[added_rows]),
        np.append(fold.train.run[kept_indexes], fold.run[added_rows]),
        np.append(fold.train.condition[kept_indexes], fold.condition[added_rows]),
    )
    rows = np.setdiff1d(np.flatnonzero(fold.roles != TRAIN), added_rows)
    refit_fold = replace(
        fold,
        key=compute_key(fold.key, kept_indexes, added_rows),
        train=train,
        window_indices=fold.window_indices[rows],
        roles=fold.roles[rows],
        run=fold.run[rows],
        condition=fold.condition[rows],
        time_step=fold.time_step[rows],
    )
    return PerturbationLevel(label, level, rows, segment=np.zeros(len(rows), int)), refit_fold
