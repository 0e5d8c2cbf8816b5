"""Metrics of the score as a health indicator, over the whole life of a bearing.

The definitions are those of the review by Lei, Li, Guo, Li, Yan and Lin, "Machinery health
prognostics: A systematic review from data acquisition to RUL prediction", Mechanical Systems and
Signal Processing 104 (2018), unless a function cites another source.
"""

import numpy as np

import bearingbench as bb
from bearingbench_plugins.metrics.trend import compute_mean_ranks


@bb.metric("trendability", needs="life")
def compute_trendability(outcome: bb.Outcome) -> float:
    """Spearman's correlation of the score with time, over the whole life.

    0 if the score of `outcome.life` is constant.
    """
    score_ranks = compute_mean_ranks(outcome.life.score)
    time_ranks = compute_mean_ranks(outcome.life.time)
    if not (np.ptp(score_ranks) and np.ptp(time_ranks)):
        return 0.0
    return float(np.corrcoef(score_ranks, time_ranks)[0, 1])


@bb.metric("monotonicity", needs="life")
def compute_monotonicity(outcome: bb.Outcome, smoothing: int = 1) -> float | None:
    """Excess of rising over falling steps, or the reverse, over the whole life.

    The steps are those of the moving average of `outcome.life` over `smoothing` values. None if
    the life has no more values than that.
    """
    _validate_smoothing(smoothing)
    score = outcome.life.score
    if len(score) <= smoothing:
        return None
    # A moving average rises if the value that enters it is above the value that leaves it.
    return float(abs(np.sign(score[smoothing:] - score[:-smoothing]).mean()))


@bb.metric("robustness", needs="life")
def compute_robustness(outcome: bb.Outcome, smoothing: int = 5) -> float:
    """Closeness of the score to its own moving average, over the whole life.

    The average is centred, over `smoothing` values of `outcome.life`, and over fewer at its ends.
    """
    _validate_smoothing(smoothing)
    score = outcome.life.score.astype(float)
    kernel = np.ones(min(smoothing, 2 * len(score)))
    first_index = (len(kernel) - 1) // 2
    centred = slice(first_index, first_index + len(score))
    sums = np.convolve(score, kernel)[centred]
    counts = np.convolve(np.ones(len(score)), kernel)[centred]
    residual = np.abs(score - sums / counts)
    with np.errstate(divide="ignore", invalid="ignore"):
        relative_residual = np.where(residual > 0, residual / np.abs(score), 0)
    return float(np.exp(-relative_residual).mean())


@bb.metric("prognosability", needs="lives")
def compute_prognosability(outcome: bb.Outcome) -> float | None:
    """Agreement of the bearings' final scores, relative to how far their scores move.

    From Coble and Hines, "Identifying optimal prognostic parameters from data: a genetic
    algorithms approach", Annual Conference of the PHM Society (2009). None unless `outcome` has
    two lives or more, and a score that ends elsewhere than it starts.
    """
    first_scores = np.array([life.score[0] for life in outcome.lives], float)
    final_scores = np.array([life.score[-1] for life in outcome.lives], float)
    mean_change = np.abs(final_scores - first_scores).mean()
    if len(final_scores) < 2 or not mean_change:
        return None
    return float(np.exp(-final_scores.std(ddof=1) / mean_change))


def _validate_smoothing(smoothing: int) -> None:
    if smoothing < 1:
        raise bb.InputError(f"smoothing={smoothing} must be a number of values, 1 or more")
