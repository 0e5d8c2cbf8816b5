"""The figures of `Run`: their plotted values against scikit-learn, SciPy and the stored tables."""

import io

import numpy as np
import pytest
from scipy.stats import rankdata
from sklearn.metrics import precision_recall_curve, roc_curve

import bearingbench as bb

UNITS = ["sim7", "sim2"]


@pytest.fixture(scope="module")
def ranked_run(ranked_project):
    return bb.load(ranked_project.output_directory)


@pytest.fixture(scope="module")
def perturbed_run(perturbed_project):
    return bb.load(perturbed_project.output_directory)


def get_lines(axes):
    return {line.get_label(): line.get_xydata().T for line in axes.lines}


def read_labelled_scores(run, unit, detector):
    """Return whether each evaluated window is faulty, and its score."""
    scores = run.scores_of(unit=unit, detector=detector, split="forward", role="evaluation")
    scores = scores[scores.label != "unclear"]
    return scores.label == "faulty", scores.score


def test_plot_scores_shows_each_score_and_the_threshold_of_the_selected_cells(ranked_run):
    figure = ranked_run.plot_scores(unit=UNITS, detectors=["rms", "sharp"])

    cells = [(unit, detector) for unit in UNITS for detector in ("rms", "sharp")]
    for axes, (unit, detector) in zip(figure.axes, cells, strict=True):
        cell = {"unit": unit, "detector": detector, "split": "forward"}
        assert axes.get_title().startswith(f"{unit}, {detector}")
        plotted = [line.get_ydata() for line in axes.lines if line.get_marker() == "."]
        assert sorted(np.concatenate(plotted)) == sorted(ranked_run.scores_of(**cell).score)
        assert get_lines(axes)["threshold"][1, 0] == ranked_run.thresholds_of(**cell)["single"]


def test_roc_curve_is_the_mean_of_scikit_learns_over_the_selected_units(ranked_run):
    (line,) = ranked_run.plot_roc_curves("NA", UNITS).axes[0].lines

    expected = []
    for unit in UNITS:
        labelled_scores = read_labelled_scores(ranked_run, unit, "NA")
        rates, recalls, _ = roc_curve(*labelled_scores, drop_intermediate=False)
        expected.append([recalls[rates <= rate].max() for rate in line.get_xdata()])
    np.testing.assert_allclose(line.get_ydata(), np.mean(expected, axis=0), atol=1e-4)


def test_precision_recall_curve_is_the_mean_of_scikit_learns(ranked_run):
    (line,) = ranked_run.plot_precision_recall_curves("NA", UNITS).axes[0].lines

    expected = []
    for unit in UNITS:
        labelled_scores = read_labelled_scores(ranked_run, unit, "NA")
        precisions, recalls, _ = precision_recall_curve(*labelled_scores)
        expected.append([precisions[recalls >= recall - 1e-9][-1] for recall in line.get_xdata()])
    np.testing.assert_allclose(line.get_ydata(), np.mean(expected, axis=0), atol=1e-4)


def test_amoc_curve_starts_at_the_delay_without_false_events(ranked_run):
    (line,) = ranked_run.plot_amoc_curves("rms", "sim2", delay_unit="hours").axes[0].lines

    curve = ranked_run.compute_amoc_curve(detector="rms", unit="sim2", split="forward")
    expected = curve.delay_hours[curve.false_events.cummax() == 0].iloc[-1]
    assert line.get_ydata()[0] == pytest.approx(expected, rel=1e-4)


def test_critical_differences_show_scipys_mean_ranks_and_join_only_the_tie(ranked_run):
    detectors = ["NA", "sharp", "twin"]
    (axes,) = ranked_run.plot_critical_differences(detectors).axes

    by_unit = ranked_run.by_unit.xs("forward", level="split").reset_index()
    values = by_unit.pivot(index="unit", columns="detector", values="balanced-accuracy")[detectors]
    mean_ranks = rankdata(-values, axis=1).mean(axis=0)
    assert {text.get_text() for text in axes.texts} == {
        f"{detector} on band-energy ({rank:.2f})"
        for detector, rank in zip(detectors, mean_ranks, strict=True)
    }
    (bar,) = (line for line in axes.lines if line.get_marker() == "o")
    assert bar.get_xdata().tolist() == mean_ranks[1:].tolist()


def test_sensitivity_shows_the_stored_recall_of_the_selected_unit(perturbed_run):
    (axes,) = perturbed_run.plot_sensitivity("kurtosis", "sim2", metric="recall").axes

    best_row = perturbed_run.board("sim-rolling", "forward").query("detector == 'kurtosis'").iloc[0]
    expected = perturbed_run.perturbed.query(
        "unit == 'sim2' and split == 'forward' and detector == 'kurtosis' "
        f"and perturbation == 'impacts' and threshold == '{best_row.threshold}'"
    )
    (line,) = axes.lines
    np.testing.assert_allclose(line.get_xydata(), expected[["level", "recall"]], atol=1e-4)


def test_saved_figure_has_literal_names_and_no_type_3_font(ranked_run):
    figure = ranked_run.plot_roc_curves(["$\\bad{$"], "sim1")
    pdf = io.BytesIO()
    figure.savefig(pdf, format="pdf")
    assert b"/Type3" not in pdf.getvalue()
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("plot_scores", {"unit": "sim99"}, "unit='sim99' is not in these results"),
        ("plot_roc_curves", {"detectors": ["shrap"]}, "Did you mean 'sharp'"),
        ("plot_roc_curves", {"detectors": "failing"}, "'failing' has no result in some units"),
        ("plot_critical_differences", {"units": UNITS}, r"needs \d+ units, and .* has 2"),
        ("plot_sensitivity", {}, "no injected faults"),
        ("plot_training_curves", {"detectors": "rms"}, "no training curve is stored for rms"),
    ],
)
def test_plot_names_what_is_missing(ranked_run, method, arguments, message):
    with pytest.raises(bb.InputError, match=message):
        getattr(ranked_run, method)(**arguments)


def test_latex_table_rejects_an_unknown_column(ranked_run):
    with pytest.raises(bb.InputError, match="columns: this run has no metric 'fprr'"):
        ranked_run.format_latex_table(["fprr"])


def test_plot_requires_the_dataset_where_the_units_do_not_determine_it(perturbed_run):
    with pytest.raises(bb.InputError, match="dataset is required"):
        perturbed_run.plot_roc_curves()
