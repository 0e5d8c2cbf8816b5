"""pytest's filters turn deprecation warnings about our own calls into errors."""

import warnings

import numpy as np
import pytest
import torch

from bearingbench.pipeline.scoring import validate_scores


@pytest.mark.parametrize("category", [DeprecationWarning, PendingDeprecationWarning, FutureWarning])
@pytest.mark.parametrize(
    "module",
    [__name__, "support.project", "bearingbench.planning.plan", "bearingbench_plugins.common.dsp"],
)
def test_deprecation_in_our_module_is_an_error(category, module):
    with pytest.raises(category):
        warnings.warn_explicit("deprecated", category, "file.py", 1, module)


def test_torch_scores_are_copied_without_a_deprecation_warning():
    tensor = torch.ones(2, dtype=torch.float64)
    scores = validate_scores(tensor, 2)["score"]
    tensor += 1
    assert np.array_equal(scores, [1, 1])
