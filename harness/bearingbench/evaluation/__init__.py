"""Computing alarms, metrics, ranks and significance tests from stored scores.

`thresholding.apply_threshold` is where a threshold turns scores into alarms.
"""
