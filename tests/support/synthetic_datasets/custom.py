"""The synthetic datasets with several file formats. Each generator yields (path, content)."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from support.synthetic_datasets.content import HOURS, SPEC_DIRECTORY, expand_pattern

BOGIE_STATES = ["M0_G0_LA0_RA0", "M0_G0_LA1_RA0"]
PHONE_COLUMNS = "acoustic x y z " + " ".join(
    expand_pattern("{}_sampling_frequency_{}", "acoustic|accelerometer", "set|real")
)


def generate_bjtu_bogie(noise):
    """Its builder requires 51 states, so all but two are empty and are excluded from the build."""
    states = "|".join([*BOGIE_STATES, *map(str, range(49))])
    parts = "motor|gearbox|leftaxlebox|rightaxlebox"
    paths = expand_pattern(
        "x/{0}/Sample_{1}/data_{2}_x_{1}0Hz_0kN.csv", states, "1|2|3|4|5|6|7|8|9", parts
    )
    names = " ".join(f"CH{number}" for number in range(1, 25))
    yield from ((f"BJTU_RAO_Bogie_Datasets.z0{number}", "") for number in (1, 2))
    yield (
        "BJTU_RAO_Bogie_Datasets.zip",
        {path: noise.make_headed_table(names) if "M0" in path else "" for path in paths},
    )


def generate_cwru(noise):
    for row in pd.read_csv(SPEC_DIRECTORY / "cwru/files.csv").itertuples():
        if row.fault_size_in == 0.028:
            sensors = ["DE"]
        else:
            sensors = ["DE", "FE", "BA"] if row.fault_size_in > 0 else ["DE", "FE"]
        number = int(row.file.removesuffix(".mat"))
        yield row.file, {f"X{number:03}_{sensor}_time": noise() for sensor in sensors}


def generate_dlr_needle(noise):
    for path in expand_pattern(
        "Test_1/Test_1/Test1_Oil1_10-9-5_Data_1_to_10_{}.mat", "Acc_Sensor_1|Acc_Sensor_2|Torque"
    ):
        time = np.add.outer(np.arange(10) * 900.0, np.arange(noise.sample_count) / 1e4).ravel()
        yield path, {"x": np.column_stack([time, noise(10).ravel()])}


def generate_femto(noise):
    base = "10. FEMTO Bearing/10. FEMTO Bearing/FEMTOBearingDataSet/"
    runs = "Training_set/Learning_set/Bearing1_1|Validation_Set/Full_Test_Set/Bearing2_3"
    for path in expand_pattern(base + "{}/{}_000{}.csv", runs, "acc|temp", HOURS):
        yield path, noise.make_table(6)


def generate_hit_intershaft(noise):
    for number, label in enumerate([0, 0, 1, 1, 2], start=1):
        segments = noise(8, 4).T.copy()
        segments[:, 6, 0] = [1000, 1000, 2000, 2000]
        segments[:, 6, 1] = 3e3
        segments[:, 7, 0] = label
        yield f"data{number}.npy", segments


def generate_hse_similar_system(noise):
    tests = product(["NU204_E_plastic_a", "NU204_E_plastic_b", "STO20_b"], ["OK", "IR"])
    rows = [
        f"{value},{fault},8.3,500,1,{rig},{number}\n"
        for number, (rig, fault) in enumerate(tests, start=1)
        for value in noise()
    ]
    header = "Acceleration,Fault,Spead_Real,Speed_Set,Force,Bearing+Rig,Data_No\n"
    yield "data.csv", header + "".join(rows)


def generate_im_vacd(noise):
    for (phone, rate), state in product({"A": 48_000, "B": 44_100}.items(), ["H-H", "F-B"]):
        rows = noise.make_table(4).replace("\n", f",{rate},{rate},200,200\n")
        yield f"x/x/x/{phone}-{state}-1-0.csv", PHONE_COLUMNS.replace(" ", ",") + "\n" + rows


def generate_ims(noise):
    for test, columns in {"1st": 8, "2nd": 4, "3rd": 4}.items():
        for path in expand_pattern(
            "4. Bearings/4. Bearings/IMS/{}_test/2004.02.12.{}.32.39", test, HOURS
        ):
            yield path, noise.make_table(columns, separator="\t")


def generate_kaist_load(noise):
    for path in expand_pattern("vibration/{}Nm_{}.mat", "0|2", "Normal|BPFI_03|Misalign_01"):
        yield path, noise.make_testlab_struct(4)
    yield "acoustic/0Nm_Normal.mat", noise.make_testlab_struct(2)


def generate_kaist_rtf(noise):
    for path in expand_pattern(
        "Vibration_Bearing_RuntoFailure/LogFile_2022-06-20-{}-00-00.csv", HOURS
    ):
        rows = noise.make_table(4).splitlines(keepends=True)
        rows[20:23] = ["NaN,NaN,NaN,NaN\n"] * 3
        yield path, "".join(rows)


def generate_mafaulda(noise):
    yield (
        "normal.zip",
        {path: noise.make_table(8) for path in expand_pattern("normal/{}.csv", "12.2|20.1")},
    )
    paths = expand_pattern("{}/outer_race/0g/{}.csv", "underhang|overhang", "12.3|20.2")
    yield "faults.zip", {path: noise.make_table(8) for path in paths}


def generate_mfpt(noise):
    base = "MFPT-Fault-Data-Sets-20200227T131140Z-001/MFPT Fault Data Sets"
    for directory, rate, load in [
        (1, 97_656, 270),
        (2, 97_656, 270),
        (4, 48_828, 50),
        (6, 24_414, 0),
    ]:
        for index in range(3):
            bearing = {"gs": noise(), "sr": rate, "load": load, "rate": 25}
            yield f"{base}/{directory} - x/x{directory}_{index}.mat", {"bearing": bearing}


def generate_paderborn(noise):
    for path in expand_pattern(
        "{0}/{0}/N{1}_M07_F10_{0}_1.mat", "K001|K002|K003|KA04|KI01", "09|15"
    ):
        channels = [(name, noise()) for name in ("force", "phase_current_1", "vibration_1")]
        table = np.array(channels, [("Name", object), ("Data", object)])
        yield path, {Path(path).stem: {"Y": table}}


def generate_paderborn_rtf(noise):
    for run in ("B01", "B10"):
        header = "Time,meanAbs_speed / rpm,meanAbs_statLoad / N,peak_dynLoad / N\n"
        rows = [
            f"01-Jan-2024 {10 + index}:00:00,{1000 + index % 2 * 900},3000,10\n"
            for index in range(10)
        ]
        yield f"x/{run}/{run}_operatingConditions.csv", header + "".join(rows)
        yield f"x/{run}/{run}_meanTemperatures.csv", noise.make_headed_table(4)
        for index in range(1, 11):
            signals = noise.make_variables("accHorizRear_A accHorizFrontal_C")
            yield f"x/{run}/vibrationData/data_{run}_M{index:04}.mat", signals


def generate_phm09(noise):
    cases = "|".join(
        [
            *expand_pattern("spur {}", "1|2|3|4|5|6|7|8"),
            *expand_pattern("helical {}", "1|2|3|4|5|6"),
        ]
    )
    paths = expand_pattern(
        "gearset/raw/{0}/{0}_{1}hz_{2}_{3}.txt", cases, "30|35|40|45|50", "High|Low", "1|2"
    )
    yield "gearset.zip", {path: noise.make_table(3, separator=" ") for path in paths}


def generate_saarland(noise):
    rows = []
    for bearing, damaged in product([10, 20, 30], [0, 1]):
        file = f"B{bearing}_{damaged}.csv"
        row = {"FolderPath": "x", "Filename": file, "Bearing": bearing, "DamageState": damaged}
        other_columns = (
            "DamageWidthMM DamageLengthMM ForceLevel Position Run Worker SensorMounting "
            "CouplingMounting SecondShaft MeasurementBatch MeasurementDay"
        )
        rows.append(
            row | dict.fromkeys(other_columns.split(), 1) | {"SpeedRPM": 970, "SpeedTarget": 969}
        )
        yield f"Data/x/{file}", noise.make_headed_table(3)
    yield "info.csv", pd.DataFrame(rows).to_csv(index=False)


def generate_sca(noise):
    for case, (part, month) in product([1, 2, 11], {"train": 1, "test": 2}.items()):
        content = {"assetDescription": "Pump", "fixedSpeed": 1}
        for side in ("DS", "FS"):
            has_fault = (part, side) == ("test", "DS") and case != 11
            multiples = expand_pattern("{}Multiple", "BPFO|BPFI|BPF|FTF")
            content[side] = {
                "rawData": noise(10).T * case,
                "samplingRate": np.full(10, 5120),
                "RPM": np.full(10, 600 * case),
                "time": expand_pattern(f"2021-0{month}-{{}} 12:00:00", HOURS),
                "label": [0, 0, 0, 0, -1, 0, *[3 * has_fault] * 4],
                "assetName": "6310",
                "faultFrequencies": dict.fromkeys(multiples, 3.0 + case),
            }
        yield f"{case}/{part}.mat", content


def generate_vibrobox(noise):
    for row in pd.read_csv(SPEC_DIRECTORY / "vibrobox/meta.csv").itertuples():
        yield f"{row.folder}/{row.file}", noise()


CUSTOM_DATASETS = {
    "bjtu_bogie": generate_bjtu_bogie,
    "cwru": generate_cwru,
    "dlr_needle": generate_dlr_needle,
    "femto": generate_femto,
    "hit_intershaft": generate_hit_intershaft,
    "hse_similar_system": generate_hse_similar_system,
    "im_vacd": generate_im_vacd,
    "ims": generate_ims,
    "kaist_load": generate_kaist_load,
    "kaist_rtf": generate_kaist_rtf,
    "mafaulda": generate_mafaulda,
    "mfpt": generate_mfpt,
    "paderborn": generate_paderborn,
    "paderborn_rtf": generate_paderborn_rtf,
    "phm09": generate_phm09,
    "saarland": generate_saarland,
    "sca": generate_sca,
    "vibrobox": generate_vibrobox,
}
