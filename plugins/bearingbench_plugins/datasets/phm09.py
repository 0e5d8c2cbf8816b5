"""The gearbox dataset of the PHM 2009 data challenge, read from its directory as published."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import bearingbench as bb
from bearingbench_plugins.datasets.labelled import LabelledDataset
from bearingbench_plugins.readers.compressed import read_zip

# Of the input shaft's bearings. The idler turns at 1/3 of its speed, and the output shaft at 1/5.
_FAULT_ORDERS = bb.compute_fault_orders(
    element_count=8, element_diameter=0.3125, pitch_diameter=1.319
)

# From the dataset's VidData.xls. A case with any bearing fault is faulty.
_LABEL_BY_CASE: dict[str, bb.Label] = {
    "spur 1": "healthy",
    "spur 2": "confounder",  # a chipped and an eccentric gear
    "spur 3": "confounder",  # an eccentric gear
    "spur 4": "faulty",
    "spur 5": "faulty",
    "spur 6": "faulty",
    "spur 7": "faulty",
    "spur 8": "faulty",
    "helical 1": "healthy",
    "helical 2": "confounder",  # a chipped gear
    "helical 3": "faulty",
    "helical 4": "faulty",
    "helical 5": "faulty",
    "helical 6": "confounder",  # a bent input shaft
}
_CASE_PATTERN = "|".join(_LABEL_BY_CASE)


@bb.dataset("phm09", cacheable=True)
class Phm09(LabelledDataset):
    """PHM 2009: a gearbox with bearing, gear and shaft faults, at five speeds and two loads."""

    name = "phm09"
    repository_url = "https://github.com/mingzhangPHD/Supplementary-Dataset"
    citation = "PHM Society, 2009 data challenge"
    file_pattern = re.compile(
        rf"(?P<case>{_CASE_PATTERN})_(?P<shaft_hz>\d+)hz_(?P<load>High|Low)_(?P<repeat>\d)"
        r"\.(zip|txt)"
    )
    sample_rate = 200_000 / 3
    snapshot = 26_624  # a tenth, rounded down to a multiple of 1,024
    state_version = 1

    def read(self, paths: Sequence[str]) -> Iterator[bb.Recording]:
        """Yield the input-side and output-side acceleration, in V, of each file in `paths`."""
        table_reader = bb.Reader((".txt",), self._read_table)
        zip_reader = bb.Reader((".zip",), partial(read_zip, bb.Readers([table_reader])))
        return bb.Readers([table_reader, zip_reader]).read(paths)

    def _read_table(self, path: str) -> bb.Recording:
        from bearingbench_plugins.readers import text

        (table,) = text.read_tables([path], (0, 1, 2))
        input_side, output_side, tachometer = table.columns.values()
        return bb.Recording(
            {"input": input_side, "output": output_side},
            self.sample_rate,
            spare={"tachometer": tachometer},
        )

    def _build_record(self, file: Path, match: re.Match[str]) -> bb.Record:
        label = _LABEL_BY_CASE[match["case"]]
        gear_type, case_number = match["case"].split()
        return bb.Record(
            files=[file],
            name=file.stem,
            label=label,
            state="" if label == "healthy" else f"{gear_type}-{case_number}",
            order=int(match["repeat"]),
            condition=f"{gear_type}, {match['shaft_hz']} Hz, {match['load'].lower()} load",
            shaft_hz=float(match["shaft_hz"]),
            fault_orders=_FAULT_ORDERS,
            tachometer="tachometer",
            pulses_per_revolution=10,
        )
