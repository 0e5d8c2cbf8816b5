"""The synthetic datasets whose files all have one format."""

import numpy as np

from support.synthetic_datasets.content import HOURS, expand_pattern

TECNALIA_HEADER = "Time (seconds) and Data Channels\n"
MCC5_COLUMNS = "speed torque " + " ".join(
    expand_pattern("{}_vibration_{}", "motor|gearbox", "x|y|z")
)

# By dataset: the paths, or a glob of the published paths, and a function that makes one file.
UNIFORM_DATASETS = {
    "adelaide": (
        "Ball*_500N_*.mat",
        lambda noise: noise.make_variables(
            "Ex Ey Ax Ay Wenglor Load SPL", data=noise(8), Fs=25_600
        ),
    ),
    "arkansas": (
        expand_pattern(
            "Fault data split {}/x/{} Trial {}.csv",
            "25|50",
            "No Fault|Bearing (1) ball|Bearing (2) inner",
            "1|2",
        ),
        lambda noise: noise.make_table(18, "x\n" * 4),
    ),
    "army_pla": ("*_1200.csv", lambda noise: noise.make_headed_table(4, ";")),
    "cumtb_pitch": (
        expand_pattern(
            "Cond_1/Cond_1/{}rpm/{}/vibandacoustic/va ({}).csv",
            "1|3",
            "Health|IRC",
            "1|2|3|4|5|6|7|8|9|10",
        ),
        lambda noise: noise.make_table(6),
    ),
    "dcase_bearing": (
        expand_pattern(
            "dev_bearing/bearing/test/section_00_source_test_{}_000{}_vel_{}.wav",
            "normal|anomaly",
            "0|1|2",
            "6|22",
        ),
        lambda noise: noise(),
    ),
    "dirg": (
        [
            *expand_pattern("VariableSpeedAndLoad/C{}A_{}_{}_1.mat", "0|1|4", "100|300", "000|900"),
            "EnduranceTest/E4A_007.mat",
        ],
        lambda noise: {"x": noise(6)},
    ),
    "dlr": ("*.mat", lambda noise: noise.make_variables("y_ini")),
    "estogu": (
        expand_pattern("With_Driver_Dataset/x/{0}/{0}_{1}_{2}.csv", "N|BB|SW", "000|111", "45|50"),
        lambda noise: noise.make_headed_table(8),
    ),
    "ferrara_or": (
        expand_pattern("bearing_dataset/D{}a_1000N_20Hz.txt", "1|2"),
        lambda noise: noise.make_table(1),
    ),
    "ferrara_rtf": (
        expand_pattern("E{0}/E{0}/E{0}_{1}.mat", "1|2|3|4|5|6", HOURS),
        lambda noise: noise.make_variables("y", Fs=25_600),
    ),
    "fstf": ("*.mat", lambda noise: noise.make_variables("x")),
    "haust_ldv": ("*.csv", lambda noise: noise.make_headed_table("time side1 env1", ";")),
    "hit_sm": ("*.mat", lambda noise: noise.make_variables("x")),
    "hust": ("*.mat", lambda noise: noise.make_variables("data", fs=24.9)),
    "hust_transmission": ("*/?0.csv", lambda noise: noise.make_headed_table(4)),
    "hustbearing": ("*0Hz.xls", lambda noise: noise.make_table(5, "x\n" * 22, "\t")),
    "isac": (
        expand_pattern("x/RMF_Dataset/x/Acquisition{}.csv", "10hz1|30hz1|_out_1_10hz"),
        lambda noise: "dt,0.0000996s\n" * 24 + noise.make_headed_table(13),
    ),
    "jnu": ("*.csv", lambda noise: noise.make_table(1)),
    "just_slewing": (
        expand_pattern("condition1/x/1-{}-2rpm-0N-{}.csv", "N|I", "1|2|3|4|5"),
        lambda noise: noise.make_headed_table(8),
    ),
    "kaist_speed": (
        [
            *expand_pattern("part1/vibration_{}_{}.csv", "normal|inner", "0|1|constant"),
            "part1/current_normal_0.csv",
        ],
        lambda noise: noise.make_headed_table(4),
    ),
    "kimm_pmsm": (
        expand_pattern(
            "Multi_Motor_Data/Motor_Data/x/Loc{0}_Train_Clean/{1}/{1}_5khz_500rpm_1.csv",
            "S|C",
            "NR|BF|MF",
        ),
        lambda noise: noise.make_headed_table("timestamp_s ax ay az"),
    ),
    "laspi": (
        expand_pattern(
            "LASPI/LASPI/{}/25hz_0%_1490rpm/acc_0000{}.csv",
            "Healthy_motor|Bearing_inner_race_fault",
            "1|2",
        ),
        lambda noise: noise.make_table(7),
    ),
    "lenze_mb": (
        expand_pattern("Data/H1.{}.mat", "1|2|17|18"),
        lambda noise: {"StromBox_Werte": noise(16).T},
    ),
    "mcc5_thu_gearbox": (
        expand_pattern(
            "x/{}_{}.csv",
            "health|teeth_break_and_bearing_inner_H",
            "speed_circulation_20Nm-2000rpm|torque_circulation_1000rpm_10Nm",
        ),
        lambda noise: noise.make_headed_table(MCC5_COLUMNS),
    ),
    "mcc5_thu_motor": (
        expand_pattern(
            "x/x/x/{}_{}_circulation_20Nm_3000rpm.csv", "health|bearing_inner_H", "speed|torque"
        ),
        lambda noise: noise.make_table(9),
    ),
    "mehran_uet": ("*.csv", lambda noise: noise.make_headed_table(4)),
    "neepu": (
        ["x.mat"],
        lambda noise: {f"load_{k}": noise.make_variables("NB IF OF") for k in range(4)},
    ),
    "nln_emp": (
        expand_pattern(
            "x/Dataset/Dataset/Vibration/{}/x-ch{}.csv",
            "Motor-2/100/healthy 1|"
            "Motor-2/100/bearing bpfi 1|Motor-4/70/healthy 1|Motor-4/70/bent shaft",
            "1|2|3|4|5",
        ),
        lambda noise: noise.make_headed_table(3),
    ),
    "ottawa_2018": ("*.mat", lambda noise: noise.make_variables("Channel_1 Channel_2")),
    "ottawa_uored": ("*.mat", lambda noise: {"x": noise(5) + np.array([0, 0, 1750, 400, 0])}),
    "sdust": ("*1000* 0*.mat", lambda noise: noise.make_testlab_struct(6)),
    "seu": ("*.csv", lambda noise: noise.make_table(8, "x\n" * 16)),
    "sqv": ("*.txt", lambda noise: noise.make_table(2, "x\n" * 16, "\t")),
    "subf_v1": (
        expand_pattern("x/MAT Files/x/XYZ_{}({}).mat", "N|IR|OR", "8|9|10|11"),
        lambda noise: noise.make_variables("X Y Z"),
    ),
    "subf_v2": (
        expand_pattern("x/Dataset/x/S_{}({}).csv", "N|IR|OR", "8|9|10|11"),
        lambda noise: noise.make_table(1),
    ),
    "susu": ("*.mat", lambda noise: {"x": noise(3).T}),
    "tecnalia_bearing": ("*.txt", lambda noise: noise.make_table(17, TECNALIA_HEADER, "\t")),
    "tecnalia_gearbox": ("*.txt", lambda noise: noise.make_table(17, TECNALIA_HEADER, "\t")),
    "uaq_upc": (
        expand_pattern("{}_F{}_S_{}.csv", "H|BD|U", "15|50", "C1|Vx|Vy|Vz|RPM"),
        lambda noise: noise.make_table(1),
    ),
    "uc204": ("*_1.txt", lambda noise: noise.make_table(1)),
    "uestc": ("*.mat", lambda noise: noise.make_variables("Data", SampleFrequency=20_000)),
    "unsw": (
        [
            *expand_pattern("Test 1/x/6Hz/vib_{}000_06.mat", f"9|{HOURS}"),
            "Test 1/x/Multiple speeds/vib_12000_20.mat",
        ],
        lambda noise: noise.make_variables("accH accV enc1 enc2 loadCell tacho", Fs=51_200),
    ),
    "uoemd": ("[HFR]_[HBU]_*.mat", lambda noise: {"data": noise(5)}),
    "uos": ("H_*_600.mat", lambda noise: noise.make_variables("Data")),
    "upm_citef": ("*_R1.mat", lambda noise: noise.make_variables("Rod_1 Rod_2 Rod_3", Fs=40_000)),
    "urma_crti": (["URMA_Database.mat"], lambda noise: noise.make_variables("t s30 s35 ci30 ce35")),
    "vbl_va001": (
        expand_pattern("x/x/{0}/{0}_00{1}_Ch08_100g_PE_Acceleration.csv", "normal|bearing", "1|2"),
        lambda noise: noise.make_table(4),
    ),
    "vit_sq": (
        "*.mat",
        lambda noise: noise.make_variables("Data1_AI_1_Xaxis Data1_AI_2_Yaxis Data1_AI_3_Zaxis"),
    ),
    "vit_taper": ("*900*.xlsx", lambda noise: noise.make_variables("Time x y z")),
    "wt_hss": ("*.mat", lambda noise: noise.make_variables("vibration", tach=np.arange(9.0))),
    "xjtu_sy": (
        expand_pattern(
            "XJTU-SY_Bearing_Datasets/{}/{}.csv",
            "35Hz12kN/Bearing1_1|37.5Hz11kN/Bearing2_1|40Hz10kN/Bearing3_1",
            HOURS,
        ),
        lambda noise: noise.make_headed_table(2),
    ),
}
