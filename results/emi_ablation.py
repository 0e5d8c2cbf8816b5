"""The counterpart of the AADI-AD paper's Figure 2: one signal under four filter settings.

Usage: python results/emi_ablation.py
"""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import signal, stats

import bearingbench as bb
from bearingbench_plugins.datasets.sim_sliding import SimSliding
from bearingbench_plugins.preprocessors.emi_filter import EmiFilter

FIGURE_PATH = Path(__file__).parent / "aadi-paper" / "filter-ablation-simulated.png"
FILTERS = {
    "raw": None,
    "high-pass only": EmiFilter(emi=False),
    "EMI suppression only": EmiFilter(highpass=False),
    "both": EmiFilter(),
}


def _simulate_record() -> bb.Signal:
    """Return the first record with severe wear at 60 rpm."""
    simulator = SimSliding(share=0.05)
    record = next(
        record
        for record in simulator.records()
        if record.state == "severe" and record.condition == "60 rpm"
    )
    samples = np.atleast_2d(record.signal()).astype(np.float32)
    return bb.Signal(samples, record.sample_rate, simulator.window)


def _plot_spectrogram(axes: Axes, samples: np.ndarray, sample_rate: float) -> None:
    frequencies, times, power = signal.spectrogram(samples, sample_rate, nperseg=1024)
    axes.pcolormesh(times, frequencies / 1000, 10 * np.log10(power + 1e-12), vmin=-50, vmax=10)
    axes.set_xlabel("s")


def main() -> None:
    record = _simulate_record()
    figure = Figure(figsize=(12, 5), layout="constrained")
    waveform_axes, spectrogram_axes = figure.subplots(2, len(FILTERS), sharex=True)
    for column, (name, emi_filter) in enumerate(FILTERS.items()):
        filtered = emi_filter.transform(record) if emi_filter else record
        window = filtered.samples[0, : record.window]
        summary = f"RMS {window.std():.1f}, kurtosis {stats.kurtosis(window, fisher=False):.2f}"
        print(f"{name}: {summary}")
        waveform_axes[column].plot(np.arange(len(window)) / record.sample_rate, window, lw=0.3)
        waveform_axes[column].set_title(f"{name}\n{summary}")
        _plot_spectrogram(spectrogram_axes[column], window, record.sample_rate)
    waveform_axes[0].set_ylabel("amplitude")
    spectrogram_axes[0].set_ylabel("kHz")
    figure.suptitle("Severe wear at 60 rpm (simulated)")
    figure.savefig(FIGURE_PATH, dpi=70)


if __name__ == "__main__":
    main()
