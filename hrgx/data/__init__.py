"""Measured yields and lattice data: built-in sets, readers for users' files, and correlated errors."""

from hrgx.data.builtin import list_datasets, star_cumulants, star_fits
from hrgx.data.constructors import from_dataframe, from_measurements, from_yields
from hrgx.data.correlations import correlate, covariance
from hrgx.data.feed_down import resolve_feed_down, with_feed_down
from hrgx.data.merging import merge_bins, merge_yields
from hrgx.data.opening import open_dataset
from hrgx.data.readers.fist import write_fist_yields

__all__ = [
    "correlate",
    "covariance",
    "from_dataframe",
    "from_measurements",
    "from_yields",
    "list_datasets",
    "merge_bins",
    "merge_yields",
    "open_dataset",
    "resolve_feed_down",
    "star_cumulants",
    "star_fits",
    "with_feed_down",
    "write_fist_yields",
]
