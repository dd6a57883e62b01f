from dataclasses import replace

import numpy as np
import pytest

from hrgx.data import correlate, from_yields, open_dataset
from hrgx.data.error_checks import check_independence, describe_errors
from hrgx.data.observations import DatasetArrays

CENTRAL = open_dataset("central")


def extract_data(data, use_builtin_correlations=True):
    return DatasetArrays(data, "data", {}, use_builtin_correlations).extract_fit(())


def test_description_states_the_treatment(alice_data):
    assert describe_errors(extract_data(alice_data, False)) == "Errors are treated as independent."
    assert describe_errors(extract_data(correlate(alice_data))) == "Errors are correlated as supplied with the data."
    assert describe_errors(extract_data(alice_data)) == (
        "Systematic errors have the built-in correlations: 0.90 to 0.97 between particle and antiparticle, and 0.57 "
        "to 0.80 between centrality bins. Derived values not counted as measurements: 15."
    )
    assert describe_errors(extract_data(CENTRAL.sel(energy=39))).endswith(": 0.50 between particle and antiparticle.")
    assert describe_errors(extract_data(CENTRAL.sel(energy=2760))).endswith("not counted as measurements: 1.")
    special = extract_data(from_yields({"K+": "31 +6 -2", "d": "<2", "pi+": (180, 9)}))
    assert describe_errors(special).endswith("independent. Values with two-sided errors: 1; upper limits: 1.")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("alice-pbpb-2760", "(chi2 = 1.1 for 40 degrees of freedom)"),
        ("alice-pbpb-5020", "smooth curves"),
        ("lattice-hotqcd", "smooth curves"),
    ],
)
def test_published_tables_refute_independence(name, message):
    data = open_dataset(name)
    assert message in check_independence(extract_data(data, False))
    assert check_independence(extract_data(data)) is None


def test_one_lhc_bin_refutes_independence_and_one_star_bin_does_not():
    assert "antiparticles" in check_independence(extract_data(CENTRAL.sel(energy=2760), False))
    assert check_independence(extract_data(CENTRAL.sel(energy=39), False)) is None


def test_independent_errors_are_rarely_refuted(alice_data):
    template, rng = extract_data(alice_data.isel(species=slice(6)), False), np.random.default_rng(0)
    samples = rng.normal(template.value, template.variance**0.5, (200, len(template.data)))
    assert sum(check_independence(replace(template, value=value)) is not None for value in samples) <= 5
