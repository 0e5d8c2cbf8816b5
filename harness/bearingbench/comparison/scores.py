"""Merging what only runs with a directory have: scores, exhibits and logs."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from bearingbench.api.errors import InputError
from bearingbench.comparison.sources import SourceRun
from bearingbench.store.info import RunInfo
from bearingbench.store.rows import PUBLISHED
from bearingbench.store.scores import UnitNames, UnitScores


def merge_scores(sources: Sequence[SourceRun], info: RunInfo) -> Iterator[UnitScores]:
    """Yield the scores of `sources` for each unit of the merged run `info`, to limit memory."""
    readers = [_ScoreReader(source, info) for source in sources if source.directory]
    for unit in info.units:
        names = unit.dataset, unit.unit, unit.split
        source_units = list(filter(None, (reader.read_unit(names) for reader in readers)))
        if source_units:
            cells = {
                cell: scores
                for source_unit in source_units
                for cell, scores in source_unit.cells.items()
            }
            yield UnitScores(names, cells)


def merge_exhibits(sources: Sequence[SourceRun]) -> list[dict[str, Any]]:
    """Return the exhibits of `sources` that belong to the merged run, under their merged names."""
    exhibits: list[dict[str, Any]] = []
    for source in sources:
        if not source.directory:
            continue
        path = source.directory / "exhibits.json"
        try:
            exhibits += _rename_exhibits(source, json.loads(path.read_text("utf-8")))
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{source.directory}: exhibits.json is damaged: {error}") from error
    return exhibits


def merge_logs(sources: Sequence[SourceRun]) -> bytes:
    """Return the concatenated `cells.log` files of `sources`."""
    paths = [source.directory / "cells.log" for source in sources if source.directory]
    return b"".join(path.read_bytes() for path in paths if path.exists())


class _ScoreReader:
    """Reads a source's scores in one pass, and buffers the units that are out of order."""

    def __init__(self, source: SourceRun, info: RunInfo) -> None:
        self._source = source
        self._perturbations = info.perturbations
        self._units = source.stored_run.read_unit_scores(perturbed=bool(info.perturbations))
        self._buffer: dict[UnitNames | None, UnitScores] = {}
        self._scored_units = {
            source.unit_map.get((cell.dataset, cell.unit, cell.split))
            for cell in source.stored_run.cells
            if cell.status == "ok" and cell.source != PUBLISHED
        }

    def read_unit(self, merged_names: UnitNames) -> UnitScores | None:
        """Return the merged cells of the unit `merged_names`, or None if the source has none."""
        if merged_names not in self._scored_units:
            return None
        while merged_names not in self._buffer:
            unit = next(self._units)
            self._buffer[self._source.unit_map.get(unit.names)] = unit
        unit = self._buffer.pop(merged_names)
        cells = {}
        for (preprocessor, detector, seed), scores in unit.cells.items():
            merged_detector = self._source.detector_map.get((preprocessor, detector))
            if merged_detector:
                perturbed = [
                    level for level in scores.perturbed if level.perturbation in self._perturbations
                ]
                cells[preprocessor, merged_detector, seed] = replace(scores, perturbed=perturbed)
        return replace(unit, cells=cells) if cells else None


def _rename_exhibits(source: SourceRun, exhibits: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for exhibit in exhibits:
        if "detector" not in exhibit:  # the signal preview of a record filter
            if exhibit["dataset"] in source.dataset_map:
                yield exhibit | {"dataset": source.dataset_map[exhibit["dataset"]]}
            continue
        unit_names = source.unit_map.get((exhibit["dataset"], exhibit["unit"], exhibit["split"]))
        detector = source.detector_map.get((exhibit["preprocessor"], exhibit["detector"]))
        if unit_names and detector:
            dataset, _, split = unit_names
            yield exhibit | {"dataset": dataset, "split": split, "detector": detector}
