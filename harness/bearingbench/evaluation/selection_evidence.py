"""The wording of a selection from healthy recordings, for the summary, the report and `export`."""

from math import ceil, isnan, sqrt

from bearingbench.evaluation.ranking import RankingRow, RankingTable, format_column_name
from bearingbench.store.info import RunInfo
from bearingbench.store.text import format_count

# With fewer healthy evaluation decisions, a single false alarm is a rate of more than 5%.
_MIN_HEALTHY_DECISIONS = 20
_ONE_SIDED_95_PERCENT_Z = 1.645


def format_selection_explanation(table: RankingTable, row: RankingRow, info: RunInfo) -> str:
    """Return the evidence for `row` of `table`, and the false-alarm rate to expect from it."""
    ranking = info.ranking
    decision_count = sum(unit.healthy for unit in table.units)
    rate = row.get_mean(ranking.false_alarms)
    findings = []
    if ranking.injected_fault_metric:
        level = row.get_mean(ranking.injected_fault_metric)
        ceiling = info.metrics[ranking.injected_fault_metric].ceiling
        level_text = (
            f"> {ceiling:g}" if ceiling is not None and level > ceiling else f"{level:z.1f}"
        )
        findings.append(f"faintest injected fault {level_text} dB")
    decisions = format_count(decision_count, f"later healthy {info.settings.decision}")
    findings.append(f"{rate:.1%} false alarms in {decisions}")
    nuisance_rate = row.get_mean(ranking.nuisance_metric or "")
    if not isnan(nuisance_rate):
        findings.append(f"{nuisance_rate:.1%} under nuisances")
    expected_rate, upper_rate = estimate_rate_and_bound(rate, decision_count)
    return (
        f"Its {table.metric} of {row.get_mean(table.metric):.3f} weighs any record on real faults "
        f"with the evidence here: {', '.join(findings)}. While the machine runs as it did, expect "
        f"about {expected_rate:.1%} false alarms, and at most {upper_rate:.0%}."
    )


def estimate_rate_and_bound(observed_rate: float, count: int) -> tuple[float, float]:
    """Return Jeffreys' mean and Wilson's 95% upper bound for `observed_rate` in `count` trials."""
    z_squared = _ONE_SIDED_95_PERCENT_Z**2
    event_count = observed_rate * count
    margin = sqrt(z_squared * (event_count * (1 - observed_rate) + z_squared / 4))
    upper_bound = (event_count + z_squared / 2 + margin) / (count + z_squared)
    return (event_count + 0.5) / (count + 1), upper_bound


def format_sample_size_caution(table: RankingTable, info: RunInfo) -> str:
    """Return how many healthy recordings the selection in `table` needs, or "" if it has them."""
    unit = min(table.units, key=lambda unit: unit.healthy)
    if not 0 < unit.healthy < _MIN_HEALTHY_DECISIONS:
        return ""
    healthy_count = unit.train + unit.calibration + unit.healthy
    required_count = healthy_count + _MIN_HEALTHY_DECISIONS - unit.healthy
    if info.settings.get_split(table.split).use == "forward":
        required_count = ceil(_MIN_HEALTHY_DECISIONS * 5 / 2)
    return (
        f"{format_count(healthy_count, f'healthy {info.settings.decision}')} are too few to judge "
        f"false alarms, since only {unit.healthy} can test them: at least {required_count} are "
        "needed."
    )


def misses_all_injected_faults(row: RankingRow, info: RunInfo) -> bool:
    """Return whether faults were injected, and `row` reliably finds none of them in any unit."""
    metric = info.ranking.injected_fault_metric
    ceiling = info.metrics[metric].ceiling if metric else None
    if metric is None or ceiling is None:
        return False
    levels = [
        level
        for name in info.perturbations
        for level in row.get_values(format_column_name(metric, name))
    ]
    return bool(levels) and min(levels) > ceiling
