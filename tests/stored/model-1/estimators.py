"""An estimator that a benchmark names by its import path."""

from pyod.models.knn import KNN
from sklearn.decomposition import PCA
from sklearn.pipeline import Pipeline


class PcaKnn(Pipeline):
    def __init__(self, steps=None, **options):
        super().__init__(steps or [("pca", PCA(3)), ("knn", KNN())])
