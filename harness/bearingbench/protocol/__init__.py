"""The fixed protocol: labels, roles, splits and rules. A plugin can only add a split.

A window gets its role (train, calibration or evaluation) in `roles.assign_roles`. A snapshot
without a label gets one in `onset.label_snapshots`.
"""

VERSION = 2
LABELS = ("healthy", "faulty", "unclear", "confounder")
HEALTHY, FAULTY, UNCLEAR, CONFOUNDER = range(4)
ROLES = ("train", "calibration", "evaluation")
TRAIN, CALIBRATION, EVALUATION = range(3)
UNUSED = -1  # a window without a role, which the unit omits
