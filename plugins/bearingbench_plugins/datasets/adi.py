"""The sample motor dataset of Analog Devices, read from its directory as published."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import bearingbench as bb
from bearingbench_plugins.datasets.labelled import LabelledDataset

# Measured in the envelope spectra of the faulty recordings. No geometry is published, and the
# ball faults show no line.
_FAULT_ORDERS = {"bpfo": 3.05, "bpfi": 4.97}
_AXIS_COLUMNS = (1, 2, 3)  # column 0 is the time, and the first row has three more fields

# By the fields of a file name for the bearing, the shaft, the balance and the alignment.
_LABEL_AND_STATE_BY_SETUP: dict[str, tuple[bb.Label, str]] = {
    "GoB_GS_BaLo_WA": ("healthy", ""),
    "LIR_GS_BaLo_WA": ("faulty", "light-inner-race"),
    "HIR_GS_BaLo_WA": ("faulty", "heavy-inner-race"),
    "LOR_GS_BaLo_WA": ("faulty", "light-outer-race"),
    "HOR_GS_BaLo_WA": ("faulty", "heavy-outer-race"),
    "LBF_GS_BaLo_WA": ("faulty", "light-ball"),
    "HBF_GS_BaLo_WA": ("faulty", "heavy-ball"),
    "GoB_BS_BaLo_WA": ("confounder", "bent-shaft"),
    "GoB_GS_BaLo_MA": ("confounder", "misalignment"),
    "GoB_GS_VLIL_WA": ("confounder", "very-light-imbalance"),
    "GoB_GS_LImL_WA": ("confounder", "light-imbalance"),
    "GoB_GS_HImL_WA": ("confounder", "heavy-imbalance"),
    "GoB_GS_VHIL_WA": ("confounder", "very-heavy-imbalance"),
}
_SETUP_PATTERN = "|".join(_LABEL_AND_STATE_BY_SETUP)


@bb.dataset("adi", cacheable=True)
class Adi(LabelledDataset):
    """ADI: six bearing faults and six confounders, at five speeds and two loads, 2 s each."""

    name = "adi"
    repository_url = "https://github.com/analogdevicesinc/CbM-Datasets"
    citation = "Analog Devices, CbM-Datasets, SampleMotorDataLimerick"
    file_pattern = re.compile(
        rf"(?P<rpm>\d+)_(?P<setup>{_SETUP_PATTERN})_(?P<load>\d+)lb\.Wfm\.csv"
    )
    sample_rate = 20_000.0
    snapshot = 4000
    state_version = 1

    def read(self, paths: Sequence[str]) -> Iterator[bb.Recording]:
        """Yield the output of the accelerometer's three axes in each file in `paths`."""
        from bearingbench_plugins.readers import text

        for table in text.read_tables(paths, _AXIS_COLUMNS):
            channels = zip("xyz", table.columns.values(), strict=True)
            yield bb.Recording(dict(channels), self.sample_rate)

    def _build_record(self, file: Path, match: re.Match[str]) -> bb.Record:
        label, state = _LABEL_AND_STATE_BY_SETUP[match["setup"]]
        rpm = int(match["rpm"])
        return bb.Record(
            files=[file],
            name=file.name,
            label=label,
            state=state,
            condition=f"{rpm} rpm, {int(match['load'])} lb",
            shaft_hz=rpm / 60,
            fault_orders=_FAULT_ORDERS,
        )
