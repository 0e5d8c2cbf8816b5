"""The figures of the AADI-AD paper."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common import dsp
from bearingbench_plugins.figures.titles import format_dataset_name

_CELL_KEYS = ["dataset", "unit", "split", "preprocessor", "detector", "seed"]
_LABEL_COLOURS = {"healthy": "#1b7f5c", "unclear": "#e0a030"}
_FAULT_COLOURS = ("#c0392b", "#7b3fa0", "#1f77b4", "#555555")
_POINT_STYLE = {"markersize": 3, "rasterized": True}
_THRESHOLD_STYLE = {"color": "k", "linestyle": "--", "linewidth": 0.8}


class _StateScores(NamedTuple):
    """The evaluation windows of one state, with a DataFrame of scores for each indicator."""

    state: str
    colour: str
    mse: Any
    kurtosis: Any


@bb.hookimpl
def bearingbench_figures(run: bb.Run) -> Iterator[bb.Figure]:
    """Yield the figures of the `aadi-ad` cells and of the record preprocessors in `run`."""
    for cell in _iterate_first_cells(run):
        dataset = format_dataset_name(run, cell["dataset"])
        description = f"{cell['detector']} on unit {cell['unit']} under {cell['split']}."
        yield bb.Figure(
            f"Dual-indicator plane: {dataset}",
            f"{description} An evaluation window alarms beyond either dashed threshold.",
            partial(_plot_indicator_plane, run, cell),
        )
        yield bb.Figure(
            f"Reconstruction error by state: {dataset}",
            f"{description} The reconstruction error alone, by state, with its dashed threshold. "
            "Where healthy and faulty windows overlap, the range is shaded: no threshold "
            "separates them.",
            partial(_plot_errors_by_state, run, cell),
            (7, 3.6),
        )
    for preview in run.exhibits:
        if "before" in preview:
            dataset = format_dataset_name(run, preview["dataset"])
            yield bb.Figure(
                f"Before and after {preview['preprocessor']}: {dataset}",
                f"The last window of {preview['record']}. Both spectrograms share one scale.",
                partial(_plot_before_and_after, preview),
                (10, 5),
            )


def _iterate_first_cells(run: bb.Run) -> Iterator[dict[str, Any]]:
    """Yield the key of the first `aadi-ad` cell in each dataset, if `run` holds its scores."""
    detectors = run.info["detectors"]
    names = {name for name, detector in detectors.items() if detector["plugin"] == "aadi-ad"}
    if not names:  # avoids the import of pandas in most runs
        return
    cells = run.cells[run.cells["detector"].isin(names) & (run.cells["status"] == "ok")]
    for cell in cells.drop_duplicates("dataset")[_CELL_KEYS].to_dict("records"):
        if len(run.scores_of(["window"], **cell)):
            yield cell


def _group_scores_by_state(run: bb.Run, cell: dict[str, Any]) -> Iterator[_StateScores]:
    """Yield the scores of each fault state, and of each label that has no state."""
    scores = run.scores_of(role="evaluation", **cell)
    mse = scores[scores["indicator"] == "mse"]
    kurtosis = scores[scores["indicator"] == "kurtosis"]
    has_state = (mse["label"] == "faulty") & (mse["state"] != "")
    states = mse["state"].astype(str).where(has_state, mse["label"].astype(str)).to_numpy()
    fault_colours = cycle(_FAULT_COLOURS)
    for state in dict.fromkeys(states):
        colour = _LABEL_COLOURS.get(state) or next(fault_colours)
        yield _StateScores(state, colour, mse[states == state], kurtosis[states == state])


def _plot_errors_by_state(run: bb.Run, cell: dict[str, Any], figure: Any) -> None:
    axes = figure.subplots()
    jitter_rng = np.random.default_rng(0)
    errors_by_label: dict[str, list[float]] = {}
    for index, group in enumerate(_group_scores_by_state(run, cell)):
        errors = group.mse["score"].to_numpy()
        errors_by_label.setdefault(group.mse["label"].iloc[0], []).extend(errors)
        x = index + jitter_rng.uniform(-0.2, 0.2, len(errors))
        axes.plot(x, errors, ".", color=group.colour, alpha=0.6, **_POINT_STYLE)
        axes.boxplot(
            errors, positions=[index], widths=0.55, tick_labels=[group.state], showfliers=False
        )
    healthy_errors = errors_by_label.get("healthy")
    faulty_errors = errors_by_label.get("faulty")
    if healthy_errors and faulty_errors:
        overlap_start = max(min(healthy_errors), min(faulty_errors))
        overlap_end = min(max(healthy_errors), max(faulty_errors))
        if overlap_start <= overlap_end:
            axes.axhspan(overlap_start, overlap_end, color="#c0392b", alpha=0.12, linewidth=0)
    axes.axhline(run.thresholds_of(**cell)["mse"], **_THRESHOLD_STYLE)
    axes.set_ylabel("reconstruction error (dB²)")


def _plot_indicator_plane(run: bb.Run, cell: dict[str, Any], figure: Any) -> None:
    axes = figure.subplots()
    for group in _group_scores_by_state(run, cell):
        x = group.mse["score"].to_numpy()
        y = group.kurtosis["score"].to_numpy()
        axes.plot(x, y, ".", color=group.colour, label=group.state, **_POINT_STYLE)
    thresholds = run.thresholds_of(**cell)
    axes.axvline(thresholds["mse"], **_THRESHOLD_STYLE)
    axes.axhline(thresholds["kurtosis"], **_THRESHOLD_STYLE)
    axes.set(xlabel="reconstruction error (dB²)", ylabel="kurtosis")
    figure.legend(loc="outside right center", markerscale=3)


def _plot_before_and_after(preview: dict[str, Any], figure: Any) -> None:
    axes_grid = figure.subplots(2, 2, sharex=True)
    reference_db = None
    for column, stage in enumerate(("before", "after")):
        waveform_axes, spectrogram_axes = axes_grid[:, column]
        samples = np.array(preview[stage])
        sample_rate = preview[f"rate_{stage}"]
        duration_ms = 1000 * len(samples) / sample_rate
        time_ms = np.linspace(0, duration_ms, len(samples))
        waveform_axes.plot(time_ms, samples, linewidth=0.4, rasterized=True)
        waveform_axes.set(title=stage, ylabel="amplitude")

        frame_length = min(256, len(samples))
        power = dsp.compute_power(dsp.compute_stft(samples, frame_length, frame_length // 4))
        spectrogram_db = 10 * np.log10(power.T + dsp.EPSILON)
        if reference_db is None:
            reference_db = spectrogram_db.max()
        image = spectrogram_axes.imshow(
            spectrogram_db - reference_db,
            origin="lower",
            aspect="auto",
            extent=(0, duration_ms, 0, sample_rate / 2000),
            vmin=-70,
            vmax=0,
        )
        spectrogram_axes.set(xlabel="ms", ylabel="kHz")
        spectrogram_axes.grid(False)
    figure.colorbar(image, ax=axes_grid[1], label="dB")
