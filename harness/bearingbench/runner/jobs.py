"""Jobs and their cache keys. A job is one fit with its scores; equal keys mean equal outputs."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from bearingbench.cache.keys import compute_key
from bearingbench.config.benchmark import PreprocessorChain
from bearingbench.data.windows.dependencies import (
    get_cacheable_lineages,
    get_lineage,
    is_random,
    is_trainable,
)
from bearingbench.data.windows.folds import Fold
from bearingbench.data.windows.perturbed_folds import NO_PERTURBED_WINDOWS, PerturbedWindows
from bearingbench.data.windows.views import AnyShard, get_view_key
from bearingbench.planning.plan import Cell, Plan


class SharedView(NamedTuple):
    """The output on one shard of preprocessors that need no fit, which cells can share."""

    shard: AnyShard
    preprocessors: PreprocessorChain
    seed: int

    @property
    def key(self) -> str:
        return get_view_key(*self)


class Job(NamedTuple):
    """One fit of a cell's pipeline on `fold`, which also scores the `perturbed` windows."""

    cell: Cell
    fold: Fold
    perturbed: PerturbedWindows

    @property
    def window_count(self) -> int:
        """The number of windows to train on and to score, from which durations are estimated."""
        scored_count = len(self.fold.window_indices) + len(self.perturbed.rows)
        return self.fold.train.window_count + scored_count

    def iterate_views(self, content_keyed_only: bool = False) -> Iterator[SharedView]:
        """Yield the shared views that the job reads.

        With `content_keyed_only`, skip those that the preprocessors' keys determine.
        """
        spec, seed, pretraining_windows, _ = self.cell
        pretraining_shards = pretraining_windows.shards if pretraining_windows else ()
        for lineage in get_cacheable_lineages(spec.preprocessors):
            if content_keyed_only and _is_determined_by_keys(lineage):
                continue
            shards: list[AnyShard] = [
                *self.fold.shards,
                *pretraining_shards,
                *self.perturbed.shards,
            ]
            for shard in shards:
                yield SharedView(shard, lineage, seed)

    def compute_key(self, device: str, content_keys: Mapping[str, str]) -> str:
        """Return the cache key of the job's output.

        Args:
            device: The torch device. It is part of the key only if the detector uses it.
            content_keys: By view key, the hash of the content of each view whose preprocessors
                are random or not cacheable.
        """
        spec, seed, pretraining_windows, _ = self.cell
        fitted_preprocessors = tuple(
            preprocessor
            for index, preprocessor in enumerate(spec.preprocessors)
            if is_trainable(get_lineage(spec.preprocessors, index))
        )
        preprocessor_keys = [
            preprocessor.key if preprocessor in fitted_preprocessors else preprocessor.declared_key
            for preprocessor in spec.preprocessors
        ]
        view_keys = [view.key for view in self.iterate_views(content_keyed_only=True)]
        pretraining_key = None
        if pretraining_windows:
            shard_keys = [shard.get_key(with_cuts=True) for shard in pretraining_windows.shards]
            pretraining_key = compute_key(shard_keys, *pretraining_windows[1:])
        depends_on_seed = is_random(fitted_preprocessors) or not spec.detector.tags.deterministic
        return compute_key(
            self.fold.key,
            self.fold.train.range_conditions,
            self.fold.faults.range_conditions,
            [shard.get_key(with_cuts=True) for shard in self.perturbed.shards],
            preprocessor_keys,
            [content_keys.get(key, key) for key in view_keys],
            pretraining_key,
            spec.detector.key,
            seed if depends_on_seed else None,
            device if spec.detector.has_parameter("device") else None,
        )


def build_jobs(plan: Plan) -> list[Job]:
    """Return, for each cell of `plan`, its main job and one per training perturbation level."""
    jobs = []
    for unit in plan.units:
        for cell in unit.cells:
            perturbations = cell.inputs.perturbations
            jobs.append(Job(cell, cell.inputs.fold, perturbations.windows))
            jobs += [Job(cell, fold, NO_PERTURBED_WINDOWS) for _, fold in perturbations.refits]
    return jobs


def _is_determined_by_keys(preprocessors: PreprocessorChain) -> bool:
    is_cacheable = all(preprocessor.plugin.cacheable for preprocessor in preprocessors)
    return is_cacheable and not is_random(preprocessors)
