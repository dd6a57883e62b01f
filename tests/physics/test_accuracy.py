"""A reduced version of tests/benchmarks/prove_accuracy.py."""

import pytest
from reference_comparison import MODELS, compare_model

SLOW_MODELS = {name for name in MODELS if "full list" in name} | {"canonical, B = Q = 2", "cross-ev, breit-wigner"}


@pytest.mark.parametrize("model", [name for name in MODELS if name not in SLOW_MODELS])
def test_each_point_matches_reference_or_has_error_status(model):
    comparisons = list(compare_model(model, max(round(12 * MODELS[model].point_fraction), 3), seed=1))
    assert any(errors for *_, errors in comparisons)
    for point, _, errors in comparisons:
        assert all(error < 1e-7 for error in errors.values()), (point, errors)
