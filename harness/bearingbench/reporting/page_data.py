"""The encoding of the data that the page loads on demand, so that it is small and opens quickly."""

import base64
import json
import zlib
from collections.abc import Mapping
from math import ceil, isfinite
from typing import Any

import numpy as np

from bearingbench.evaluation.ground_truth import GroundTruth
from bearingbench.evaluation.ranking import RankingEntry
from bearingbench.evaluation.thresholding import Decision
from bearingbench.reporting.timelines import ScoreTimeline, UnitTimelines, should_use_log_scale

_MAX_POINTS = 3000
_MAX_SCORE_CODE = 254  # about one code for each pixel of the chart's height
_MISSING_SCORE_CODE = 255


def encode_payload(header: Any, data: bytes = b"") -> str:
    """Return `header` as one line of JSON followed by `data`, compressed and in base64."""
    line = json.dumps(header, separators=(",", ":"), allow_nan=False).encode() + b"\n"
    return base64.b64encode(zlib.compress(line + data, 3)).decode()


def encode_unit(unit: UnitTimelines, entry_ids: Mapping[RankingEntry, int]) -> str:
    """Return the payload of `unit` for `timeline.js`, with its timelines keyed by `entry_ids`."""
    ground_truth, windows = unit.ground_truth, unit.ground_truth.windows
    encoder = _TimelineEncoder(ground_truth)
    rows = encoder.first_rows
    header: dict[str, Any] = {
        "axis": unit.time_axis.title,
        "x": unit.time_axis.values[rows].round(5).tolist(),
        "noun": "windows" if windows.snapshot is None else "snapshots",
        "onsets": unit.onsets,
        "role": windows.role[rows].tolist(),
        "label": windows.label[rows].tolist(),
        "recordNames": [],
        "record": [],
        "isDownsampled": encoder.is_downsampled,
        "healthyCount": int((~ground_truth.is_faulty).sum()),
        "faultyCount": int(ground_truth.is_faulty.sum()),
        "timelines": {
            entry_ids[entry]: encoder.encode_timeline(timeline)
            for entry, timeline in unit.timelines.items()
        },
    }
    if not unit.onsets:  # a point's tooltip then names its record, and not its time
        records, record_indices = np.unique(windows.record[rows], return_inverse=True)
        header["recordNames"] = [windows.records[record].name for record in records]
        header["record"] = record_indices.tolist()
    return encode_payload(header, encoder.to_bytes())


class _TimelineEncoder:
    """Reduces the windows of a unit to the points of a chart, and collects their byte arrays.

    In a long unit, one point represents adjacent windows of the same role and label. It has their
    highest score, and alarms if any of them does, so no alarm is lost.
    """

    def __init__(self, ground_truth: GroundTruth) -> None:
        self._ground_truth = ground_truth
        windows = ground_truth.windows
        rows = np.flatnonzero(ground_truth.is_tested_unit)
        bins = np.arange(len(rows)) // ceil(len(rows) / _MAX_POINTS)
        point_keys = (bins * 4 + windows.role[rows]) * 4 + windows.label[rows]
        order = np.argsort(point_keys, kind="stable")
        self._rows = rows[order]
        _, self._point_starts = np.unique(point_keys[order], return_index=True)
        self.first_rows = self._rows[self._point_starts]  # the first window of each point
        self.is_downsampled = len(self.first_rows) < len(rows)
        self._offsets: dict[bytes, int] = {}  # equal arrays share one offset
        self._byte_count = 0

    def encode_timeline(self, timeline: ScoreTimeline) -> dict[str, Any]:
        """Store the arrays of `timeline`, and return the header entry that refers to them."""
        scores = self._encode_scores(timeline.output.indicators)
        decisions = {}
        for percentile, decision in timeline.decisions.items():
            encoded = self._encode_decision(decision)
            is_running = timeline.is_running
            encoded["scores"] = self._encode_scores(decision.statistic) if is_running else scores
            decisions[f"{percentile:g}"] = encoded
        return {
            "indicators": timeline.indicators,
            "isRunning": timeline.is_running,
            "scores": scores,
            "decisions": decisions,
        }

    def to_bytes(self) -> bytes:
        """Return all stored arrays, each at its offset."""
        return b"".join(self._offsets)

    def _encode_scores(self, indicators: np.ndarray) -> list[list[Any]]:
        """Quantize `indicators`, shape (indicators, windows), to one byte per point.

        Return each one's offset, lowest and highest value, and whether those are logarithms.
        """
        encoded = []
        for values in np.fmax.reduceat(indicators[:, self._rows], self._point_starts, axis=1):
            is_finite = np.isfinite(values)
            finite = values[is_finite].astype(float)
            is_log = should_use_log_scale(finite)
            if is_log:
                finite = np.log10(finite)
            lowest, highest = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
            fractions = (finite - lowest) / ((highest - lowest) or 1)
            codes = np.full(len(values), _MISSING_SCORE_CODE, np.uint8)
            codes[is_finite] = np.rint(fractions * _MAX_SCORE_CODE)
            encoded.append([self._store_array(codes), float(lowest), float(highest), is_log])
        return encoded

    def _encode_decision(self, decision: Decision) -> dict[str, Any]:
        point_alarms = np.logical_or.reduceat(decision.alarm[self._rows], self._point_starts)
        evaluated_alarms = decision.alarm[self._ground_truth.evaluated_rows]
        true_alarm_count = int(evaluated_alarms[self._ground_truth.is_faulty].sum())
        false_alarm_count = int(evaluated_alarms.sum()) - true_alarm_count
        limits = [float(f"{limit:.7g}") if isfinite(limit) else None for limit in decision.limits]
        return {
            "limits": limits,
            "alarms": self._store_array(np.packbits(point_alarms)),
            "counts": [false_alarm_count, true_alarm_count],
        }

    def _store_array(self, array: np.ndarray) -> int:
        """Return the byte offset of `array`, which is appended unless an equal one is stored."""
        data = array.tobytes()
        if data not in self._offsets:
            self._offsets[data] = self._byte_count
            self._byte_count += len(data)
        return self._offsets[data]
