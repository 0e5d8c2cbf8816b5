"""A drop-in plugin whose model holds an instance of a class of its own."""

import numpy as np

import bearingbench as bb


class RunningMean:
    def __init__(self, value):
        self.value = value


@bb.detector("mean-shift", sequential=True)
class MeanShift:
    def fit(self, train):
        self.mean = RunningMean(train.features.mean(axis=0))

    def score(self, windows):
        scores = np.abs(windows.features - self.mean.value).sum(axis=1)
        self.mean.value = 0.8 * self.mean.value + 0.2 * windows.features.mean(axis=0)
        return scores
