"""The evidence page, the fault that it names, and the options that give fault orders."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import welch
from support import machine

import bearingbench as bb
from bearingbench.monitoring import evidence
from bearingbench.pipeline.diagnosis import measure_fault_frequencies, select_fault
from bearingbench.pipeline.spectra import average_spectra, compute_spectra
from bearingbench_plugins.datasets.sim_rolling import SimRolling

GEOMETRY = "elements=9,ratio=0.2,angle=0"  # bpfo 3.6 and bpfi 5.4
BASELINE_NOTE = "outer race stands out in the baseline"


@pytest.fixture
def skip_figures(monkeypatch):
    """Drawing takes most of a page's time, and test_pages.py covers it."""
    for name in ("render_trends", "render_spectra"):
        monkeypatch.setattr(evidence, name, lambda *arguments: [])


def read_page_text():
    html = Path("page.html").read_text("utf-8").partition("</style>")[2]
    return " ".join(re.sub(r"<[^>]*>|&nbsp;", " ", html).split())


def test_compute_spectra_matches_welchs_method():
    samples = np.random.default_rng(0).normal(size=(2, 9000))
    frequencies_hz, power = welch(samples, 8000, nperseg=1024)
    spectrum = compute_spectra(samples, 8000, None).signal
    assert spectrum.frequencies_hz == pytest.approx(frequencies_hz)
    assert spectrum.power[:, 1:-1] == pytest.approx(power[:, 1:-1])


@pytest.mark.parametrize("unit", ["sim1", "sim2"])
def test_select_fault_names_simulated_faults_and_no_healthy_file(unit):
    records = [r for r in SimRolling(bearings=2, snapshots=40).records() if r.unit == unit]
    spectra = [compute_spectra(r.signal(), r.sample_rate, r.shaft_hz) for r in records]
    baseline = average_spectra(spectra[:8])
    parts_by_label = {}
    for record, record_spectra in zip(records, spectra, strict=True):
        fault = select_fault(
            measure_fault_frequencies(record_spectra, baseline, record.fault_orders)
        )
        parts_by_label.setdefault(record.label, set()).add(fault and fault.part)
    assert parts_by_label["healthy"] == {None}
    assert parts_by_label["faulty"] == {records[-1].state.replace("-", " ")}


@pytest.mark.usefixtures("skip_figures")
def test_page_names_a_fault_or_says_that_none_stands_out(project, stereo_model):
    machine.write_recording("inbox/1.npy", (0.9, 0.9))
    machine.write_recording("inbox/2&amp.npy", (2, 2))
    machine.write_recording("inbox/3.npy", (0, 1), seconds=3, impact_hz=36)
    command = "score", stereo_model, "inbox", "--history", "history.csv", "--report", "page.html"
    for _ in range(2):  # the second call has nothing new, and shows the same
        project.run_cli(*command)
        assert re.findall(r"Alarm: (\S+) (.*?)[,:] [wn]", read_page_text()) == [
            ("3.npy", "Likeliest fault: outer race"),
            ("2&amp;amp.npy", "No fault frequency stands out"),
        ]
    machine.write_recording("inbox/3.npy", (0.9, 0.9))
    bb.score(stereo_model, [], history="history.csv", report="page.html")
    assert "3.npy Its file has since moved or changed" in read_page_text()
    bb.score(stereo_model, [], report="page.html")
    assert "No file has been scored" in read_page_text()


@pytest.mark.usefixtures("skip_figures")
@pytest.mark.parametrize("true_rpm", [583, 600, 617])
def test_page_finds_the_speed_within_three_percent_of_the_stated_one(stereo_model, true_rpm):
    recording = machine.write_recording("a.npy", (1, 1), seconds=6, impact_hz=5.4 * true_rpm / 60)
    bb.score(stereo_model, recording, report="page.html")
    text = read_page_text()
    assert "Fault inner race" in text and "Channel ch2" in text
    found_rpm = re.search(r"600 rpm stated; (\d+) rpm found", text)[1]
    assert int(found_rpm) == pytest.approx(true_rpm, abs=1)


@pytest.mark.usefixtures("skip_figures")
@pytest.mark.parametrize("command", ["run", "export", "score"])
@pytest.mark.parametrize(
    "option", [("--fault-orders", "bpfo=3.6, bpfi=5.4"), ("--geometry", GEOMETRY)]
)
def test_fault_orders_can_be_given_to_run_export_or_score(project, command, option):
    machine.write_rig()
    machine.write_recording("new.npy", seconds=3, impact_hz=36)
    options = {name: option if name == command else () for name in ("run", "export", "score")}
    project.write_benchmark(["rms"], '{ use = "recordings", path = "rig" }', "[]")
    project.run_benchmark("--sample-rate", machine.SAMPLE_RATE_HZ, "--rpm", 600, *options["run"])
    project.run_cli("export", "out", "--out", "pump.model", *options["export"])
    project.run_cli("score", "pump.model", "new.npy", "--report", "page.html", *options["score"])
    assert "Likeliest fault: outer race, with impacts at 36.0 Hz" in read_page_text()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--fault-orders", "bpfo=3,58"], "'58' must have the form NAME=3.58"),
        (["--fault-orders", "bpfo=3,bpfo=4"], "bpfo is given twice"),
        (["--fault-orders", "bpfo=0"], "bpfo must be above 0, not 0"),
        (["--fault-orders", "bpfo=nan"], "bpfo must be a finite number, not nan"),
        (["--geometry", "balls=9,ratio=0.2"], "has balls, ratio; it takes elements, ratio"),
        (["--geometry", "elements=9.5,ratio=0.2"], "elements must be a whole number"),
        (["--geometry", "elements=9,ratio=5"], "between 0 and 1, not 5"),
        (["--geometry", "elements=9,ratio=0.2,angle=120"], "from 0 to 90 degrees, not 120"),
        (["--geometry", GEOMETRY, "--fault-orders", "bpfo=3"], "use one"),
    ],
)
def test_invalid_fault_orders_are_refused_with_the_value(project, model, options, expected):
    assert expected in project.run_cli("score", model, "new.npy", *options, status=2)


@pytest.mark.parametrize("impact_hz", [36, None])
def test_run_and_export_say_when_a_fault_frequency_stands_out_in_the_baseline(impact_hz):
    machine.write_rig(impact_hz=impact_hz)
    orders = {"bpfo": 3.6, "bpfi": 5.4}
    for _ in range(2):  # the second run is cached
        run = machine.run_detector("rms", rpm=600, fault_orders=orders)
        assert (BASELINE_NOTE in run.markdown) == bool(impact_hz)
    assert (BASELINE_NOTE in bb.export("out", "pump.model")) == bool(impact_hz)
    assert BASELINE_NOTE not in machine.run_detector("rms", rpm=600).markdown
    description = bb.export("out", "pump.model", geometry={"elements": 9, "ratio": 0.2})
    assert (BASELINE_NOTE in description) == bool(impact_hz)


@pytest.mark.usefixtures("skip_figures")
@pytest.mark.parametrize("first_level", [1, 0])
def test_page_shows_the_indicator_channel_and_band_of_spectral_fusion(first_level):
    machine.write_rig((1, 1))
    dataset = {"rpm": 600, "fault_orders": {"bpfo": 3.6, "bpfi": 5.4}, "window": "1s"}
    machine.run_detector("spectral-fusion", rules=["own"], **dataset)
    assert "rule own" in bb.export("out", "pump.model")
    healthy = machine.write_recording("healthy.npy", (1, 1), seconds=3)
    faulty = machine.write_recording("faulty.npy", (first_level, 1), seconds=3, impact_hz=36)
    result = bb.score("pump.model", [healthy, faulty], history="history.csv", report="page.html")
    assert result.files["verdict"].tolist() == ["ok", "alarm"]
    text = read_page_text()
    assert re.search(r"Indicator \w+ [\d.]+ \(\w+\), channel ch2, \d+ to \d+ Hz", text)
    assert re.search(r"periodicity [\d.]+ \(BPFO\), channel ch2, \d+ to \d+ Hz", text)


@pytest.mark.usefixtures("skip_figures")
@pytest.mark.parametrize(
    ("channel", "expected"), [(0, "Indicator peak 40, channel ch1 "), (7, "explain_score failed")]
)
def test_page_explains_the_highest_window_and_survives_a_failure(project, channel, expected):
    plugin = project.write_plugin(f"""
        @bb.detector("peak", needs="signal", trained=False)
        class Peak:
            def score(self, windows):
                return windows.signal.max(axis=(1, 2))
            def explain_score(self, window):
                return [bb.Attribution("peak", window.signal.max(), channel={channel})]
    """)
    machine.run_detector("peak", plugins=[plugin])
    samples = 3 * np.random.default_rng(0).normal(size=4000)
    samples[2345] = 40
    np.save("new.npy", samples)
    assert bb.score("out", "new.npy", report="page.html").files["verdict"][0] == "alarm"
    assert expected in read_page_text()
