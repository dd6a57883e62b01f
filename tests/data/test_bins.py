import math
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hrgx.data import open_dataset
from hrgx.data.bins import find_finest_bins, parse_bin_edges

STANDARD_BINS = ["0-5", "5-10", *(f"{low}-{low + 10}" for low in range(10, 80, 10))]


def find_finest_labels(labels):
    return find_finest_bins({label: parse_bin_edges(label) for label in labels})


@pytest.mark.parametrize(
    ("name", "expected"), [("star-auau", STANDARD_BINS), ("alice-pbpb-2760", [*STANDARD_BINS, "80-90"])]
)
def test_every_published_bin_is_a_mean_of_fitted_bins(name, expected):
    labels = open_dataset(name)["centrality"].values.tolist()
    fitted, weights = find_finest_labels(labels)
    assert fitted == expected
    assert list(weights) == labels
    assert weights["20-40"] == {"20-30": 0.5, "30-40": 0.5}


@pytest.mark.parametrize(
    ("labels", "expected_fitted", "expected_omitted"),
    [
        (["0-5", "0-10"], ["0-10"], ["0-5"]),
        (["0-5", "0-10", "10-20", "0-20"], ["0-10", "10-20"], ["0-5"]),
        (["0-5", "10-20", "20-40", "0-80"], ["0-5", "10-20", "20-40"], ["0-80"]),
        (["II", "5-10", "I", "0-5"], ["0-5", "5-10", "II", "I"], []),
    ],
)
def test_largest_non_overlapping_subset_is_fitted(labels, expected_fitted, expected_omitted):
    fitted, weights = find_finest_labels(labels)
    assert fitted == expected_fitted
    assert [label for label in labels if label not in weights] == expected_omitted


@settings(derandomize=True, deadline=None, database=None)
@given(st.sets(st.tuples(st.integers(0, 9), st.integers(1, 6)), min_size=1, max_size=12))
def test_weights_average_a_linear_function_exactly(starts_and_widths):
    bins = {f"{low}-{low + width}": (low, low + width) for low, width in starts_and_widths}
    fitted, weights = find_finest_bins(bins)
    assert all(bins[lower][1] <= bins[upper][0] for lower, upper in pairwise(fitted))
    assert all(weights[label] == {label: 1} for label in fitted)
    for label, bin_weights in weights.items():
        assert math.isclose(sum(bin_weights.values()), 1)
        assert math.isclose(sum(weight * sum(bins[inner]) for inner, weight in bin_weights.items()), sum(bins[label]))
