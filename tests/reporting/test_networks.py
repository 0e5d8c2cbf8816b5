"""Parameter counts and training curves, from a detector's reports to the frames and the report."""

import numpy as np
import pytest
from support.project import SMALL_DATASET, make_detector_source

import bearingbench as bb

REPORTING_FIT = (
    "bb.report_parameter_count(1234); "
    "[bb.report_losses(step=step, training=step) for step in range(1, 401)]; "
    "bb.report_losses(epoch=1, validation=np.float32('nan'))"
)
ONE_BEARING = SMALL_DATASET.replace("bearings = 2", "bearings = 1")


def test_reports_survive_the_cache_and_a_comparison_and_reach_the_report(project):
    project.write_plugin(make_detector_source("net", fit=REPORTING_FIT, tags="cacheable=True"))
    project.write_benchmark(["net", "rms"], ONE_BEARING, more="protocol.seeds = [0, 1]")
    project.run_benchmark()
    cached_run = project.run_benchmark()
    assert "computed" not in set(cached_run.cells.source)

    run = bb.compare(cached_run, out="merged", report=False)

    counts = run.parameter_counts[["detector", "seed", "parameter_count"]]
    assert counts.to_numpy().tolist() == [["net", 0, 1234], ["net", 1, 1234]]
    curves = run.training_curves.query("seed == 1").set_index("curve")
    assert curves.position["training"].tolist() == list(range(2, 401, 2))
    assert curves.loss["training"].tolist() == np.arange(1.5, 400, 2).tolist()
    assert curves.axis["validation"] == "epoch"
    assert np.isnan(curves.loss["validation"])
    assert run.exhibits == []
    (axes,) = run.plot_training_curves().axes
    assert axes.get_title() == "net on time-stats\n1,234 parameters"
    assert [line.get_label() for line in axes.lines] == ["training", "validation"] * 2
    page = bb.report(run).read_text("utf-8")
    assert "1,234" in page
    assert 'img alt="Training curves: sim-rolling (simulated)"' in page


def test_built_in_networks_report_their_size_and_a_falling_loss(project):
    detectors = """[
        { use = "conv-ae", steps = 30, batch_size = 4 },
        { use = "cae", epochs = 2, max_windows = 20, batch_size = 6 },
        { use = "pyod-autoencoder", epoch_num = 1, batch_size = 8 },
    ]"""
    project.write_benchmark(detectors, ONE_BEARING, '[["stft", "time-stats"]]')
    run = project.run_benchmark("--channels", "0")

    counts = run.parameter_counts.set_index("detector").parameter_count
    layer_widths = [(1, 16), (16, 32), (32, 16), (16, 32), (32, 16), (16, 1)]
    assert counts["conv-ae"] == sum((8 * inputs + 1) * outputs for inputs, outputs in layer_widths)
    assert counts["pyod-autoencoder"] > 64 * 32
    curves = run.training_curves.set_index(["detector", "curve"]).sort_index()
    losses = curves.loss["conv-ae", "training"].to_numpy()
    assert len(losses) == 30
    assert losses[-5:].mean() < losses[:5].mean()
    assert curves.position["cae", "validation"].tolist() == [3, 6]
    # Both curves are errors of standardized images, so they start near 1.
    assert curves.loss["cae"].tolist() == pytest.approx([1] * 8, abs=0.5)


@pytest.mark.parametrize("position", [{}, {"epoch": 1, "step": 1}])
def test_report_losses_requires_either_epoch_or_step(position):
    with pytest.raises(TypeError, match="either epoch or step"):
        bb.report_losses(**position, training=1)
