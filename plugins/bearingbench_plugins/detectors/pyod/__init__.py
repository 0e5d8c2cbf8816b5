"""PyOD, and any estimator in its style or in that of scikit-learn, through one adapter."""
