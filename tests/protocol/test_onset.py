"""The onset rule."""

import numpy as np
import pandas as pd
import pytest
from support.recordings import get_assignments, get_record_labels, index_dataset, save_snapshots

from bearingbench.protocol import EVALUATION, FAULTY, HEALTHY, UNCLEAR, onset
from bearingbench_plugins.datasets.onsets import Onsets

# Each snapshot's level, in thousandths of g, as we measured it on XJTU-SY
# (Wang, Lei, Li and Li, IEEE Trans. Reliability 69(1), 2020).
XJTU_LEVELS = {
    "Bearing1_1": """
        562 578 579 583 594 615 616 611 612 623 640 650 654 668 661 667 666 681 671 664 671 697 669
        689 693 690 710 716 690 727 720 719 710 698 725 738 698 736 712 711 739 700 713 693 739 699
        734 732 694 692 720 700 718 710 710 712 735 701 732 733 715 718 707 703 735 722 744 737 733
        749 779 787 809 827 851 945 898 1035 1696 1873 1962 1958 2032 2147 2187 2243 2297 2410 2417
        2541 2522 2505 2566 2636 2690 2703 2808 2826 2893 2797 2918 2935 2928 2956 2977 2961 2943
        2983 3011 2984 3049 3058 3007 3125 3111 3122 3130 3091 3135 3270 3410 3723 6568
    """,
    "Bearing1_2": """
        620 608 630 599 589 581 608 598 600 601 593 602 599 597 589 586 575 593 584 577 594 573 592
        598 601 582 594 589 591 584 590 727 700 729 747 751 776 795 835 848 879 847 866 901 867 974
        989 978 922 986 1056 1063 1135 1160 1150 1294 1513 1865 1982 2034 2018 2054 2310 3227 3226
        3380 3403 3493 3644 3710 3862 3787 3679 3644 3429 3041 3014 3008 2991 2911 3016 2945 2946
        3037 3086 3018 3003 2921 2873 3052 2867 2830 2842 2872 2943 3018 2965 3117 3164 3206 3242
        3238 3531 3640 3716 3678 3454 3432 3131 2995 3008 2898 2807 2706 2680 2678 2795 2818 2891
        3032 3205 3307 3235 3355 3400 3782 3568 3714 3784 3919 3943 4020 4047 4010 4065 4062 4268
        4425 4429 4265 3919 3776 3822 3771 3784 3921 4317 4470 4590 4843 4921 5170 5208 5336 5338
        5813 6045 6251 6952 7408 9567
    """,
    "Bearing1_3": """
        499 495 509 509 516 510 514 508 503 507 507 519 516 520 508 521 512 522 529 533 534 533 526
        536 528 526 524 530 534 536 528 531 543 530 524 528 526 524 524 521 523 530 523 526 528 522
        523 529 521 524 524 528 514 516 520 521 518 516 585 587 588 585 586 597 592 586 602 602 613
        613 630 647 665 678 688 696 709 721 725 714 728 728 731 746 752 761 750 770 784 791 800 833
        846 859 871 889 898 914 925 936 950 971 989 1005 1041 1065 1129 1160 1176 1209 1218 1253
        1297 1313 1316 1356 1395 1390 1441 1454 1514 1550 1566 1590 1647 1639 1602 1604 1631 1619
        1568 1710 2032 2099 2108 2136 2144 2124 2169 2219 2217 2197 2197 2214 2348 2577 2653 2647
        2694 4882 5135 5273 5448 5220 5102 5565 5631 5817
    """,
}


def test_onset_rule_labels_rise_unclear_from_its_start_and_faulty_once_permanent():
    level = np.repeat([1.0, 1.05, 1.3, 4.0], [60, 6, 10, 10])
    expected = np.repeat([HEALTHY, UNCLEAR, FAULTY], [58, 18, 10])
    assert (onset.label_snapshots(level) == expected).all()


def test_onset_rule_labels_transient_burst_unclear_and_single_spike_healthy():
    level = np.repeat([1.0, 3.0, 1.0, 9.0, 1.0], [30, 8, 10, 1, 11])
    expected = np.repeat([HEALTHY, UNCLEAR, HEALTHY], [28, 12, 20])
    assert (onset.label_snapshots(level) == expected).all()


@pytest.mark.parametrize("initial_healthy_count", [0, 12])
def test_onset_rule_keeps_failure_before_bearing_change_out_of_training(initial_healthy_count):
    gains = np.repeat([1, 4, 1, 3], [initial_healthy_count, 8, 30, 6])
    save_snapshots("rig/b1", gains)
    index = index_dataset(window="record")
    (assignment,) = get_assignments("forward", index)
    assert (gains[assignment.rows[assignment.roles != EVALUATION]] == 1).all()
    assert get_record_labels(index)[-6:] == ["faulty"] * 6
    assert index.labels_from_rule


def index_with_speeds(project, rpm, gains):
    save_snapshots("rig", gains)
    rows = [f"{number + 1}.npy,b,{number},{speed}" for number, speed in enumerate(rpm)]
    project.write_file("rig/manifest.csv", "\n".join(["path,unit,time,rpm", *rows]))
    return index_dataset()


def test_onset_rule_reports_no_fault_when_healthy_machine_speeds_up(project):
    rpm = np.repeat([800, 1400], [25, 15]) + np.arange(40) % 3
    index = index_with_speeds(project, rpm, (rpm / 800) ** 2)
    assert set(get_record_labels(index)) == {"healthy"}
    assert "The onset rule found no fault in b" in " ".join(index.notes)


def test_onset_rule_detects_fault_when_speed_alternates(project):
    rpm = np.tile([800, 1400], 20)
    labels = get_record_labels(
        index_with_speeds(project, rpm, (rpm / 800) ** 2 * np.repeat([1, 2], [32, 8]))
    )
    assert labels[:24] + labels[32:] == ["healthy"] * 24 + ["faulty"] * 8


def test_onset_rule_labels_speed_unclear_when_it_first_occurs_during_fault(project):
    index = index_with_speeds(
        project, np.repeat([800, 1400], [30, 10]), np.repeat([1, 3, 9], [24, 6, 10])
    )
    assert get_record_labels(index)[24:] == ["faulty"] * 6 + ["unclear"] * 10


def test_onset_rule_labels_standstill_unclear_and_keeps_preceding_fault():
    save_snapshots("rig/b1", np.repeat([1, 4, 0.01], [30, 5, 4]))
    assert get_record_labels(index_dataset())[30:] == ["faulty"] * 5 + ["unclear"] * 4


@pytest.mark.parametrize(
    ("unit", "last_healthy"), [("Bearing1_1", 64), ("Bearing1_2", 30), ("Bearing1_3", 57)]
)
def test_onset_rule_ends_healthy_stage_before_reference_onset_on_xjtu_sy(unit, last_healthy):
    labels = onset.label_snapshots(np.array(XJTU_LEVELS[unit].split(), float))
    assert 0.8 * last_healthy <= np.flatnonzero(labels == HEALTHY)[-1] + 1 <= last_healthy
    assert labels[-1] == FAULTY


def test_onset_rule_agrees_with_built_in_onsets_on_real_pronostia_bearings(unpack_real_data):
    index = index_dataset(unpack_real_data("pronostia"), sample_rate=25_600)
    onsets = Onsets("pronostia", None)
    expected = [
        onsets.get_label(parsed.record.unit.rpartition("/")[2], int(parsed.record.time) + 1)
        for parsed in index.parsed_records
    ]
    agreement = pd.crosstab(
        np.array(expected), np.array(get_record_labels(index)), normalize="index"
    )
    assert agreement.loc["faulty", "healthy"] == agreement.loc["healthy", "faulty"] == 0
    assert min(agreement.loc["healthy", "healthy"], agreement.loc["faulty", "faulty"]) > 0.95
