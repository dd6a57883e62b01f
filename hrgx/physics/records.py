"""The record dtypes and containers that the kernels operate on.

Kernels use beta = 1/T, alpha = mu/T and psi = P/T, with densities in fm^-3. `g` and `h` are sector indices, and `cls`
is a fugacity class: a set of species with the same fugacity.
"""

from typing import Any, NamedTuple

import numpy as np

from hrgx.arrays import Array
from hrgx.physics.definitions import IntArray

# A structured scalar and a structured array. numba exposes their fields as attributes, which mypy cannot express.
Record = Any
Records = Any

CHEBYSHEV_SIZE = 8  # coefficients per interval of the table
NUMBER_COUNT = CHEBYSHEV_SIZE  # the conserved numbers, padded with zeros to the width of `sum_double_series`
MAX_TERMS = 128  # of the fugacity series
BINS_PER_LOG_Z = 64
TERM_COUNT_BINS = 24 * BINS_PER_LOG_Z  # one term suffices below ln z = -24


def build_dtype(floats: str, integers: str, *fields: tuple[Any, ...]) -> np.dtype:
    """Return a record of the space-separated `floats` and `integers`, and of further NumPy `fields`."""
    scalars = [(name, "f8") for name in floats.split()] + [(name, "i8") for name in integers.split()]
    return np.dtype([*scalars, *fields])


FUGACITY_CLASS = build_dtype(
    # Constants: the minimum mass, +1 for bosons and -1 for fermions, and the excluded volume relative to the sector's.
    "mass sign volume "
    # Per point: z = exp((mu - mass) / T) and its logarithm, before and after the shift by the interaction, and a factor
    # on all densities.
    "unshifted_log_z unshifted_z log_z z weight "
    # The ideal gas at z: psi, its derivatives by ln z, and e = -d psi / d beta, en = d e / d ln z, ee = -d e / d beta.
    # Energies are measured from the minimum mass, which avoids cancellation at low T.
    "psi n n2 n3 n4 e en ee "
    # Linear response: the source terms are the changes at fixed shifts; d_n and d_density are the total changes.
    "source_psi source_n source_density d_n d_density",
    # `term_count` terms of the series are required (0: sum by mass node); `loaded_count` have been read from the table.
    "sector node_start node_stop row_start output_start row_stop term_count loaded_count is_scattering",
    ("numbers", "f8", (NUMBER_COUNT,)),
)

# One mass of one species. Its entries hold its weight in the output rows of the table. An entry with
# `derivative` j weights the j-th derivative of the density by ln z.
MASS_NODE = build_dtype("mass log_mass weight spacing", "entry_start entry_stop")
ROW_ENTRY = build_dtype("weight", "row derivative")

# Classes with equal couplings. Their ln z is lowered by `shift` times their volume, and their density is
# `free_fraction` times that of the ideal gas. psi, n and n2 are sums over the classes, with one volume per derivative.
SECTOR = build_dtype(
    "attraction shift z_factor free_fraction psi n n2 d_shift d_free_fraction d_density "
    "min_shift max_shift previous_shift best_shift best_psi",
    "",
)

# The inputs after T, which is the first column of a batch. They start in the order of the conserved numbers.
INPUT_NAMES = (
    *("mu_B", "mu_Q", "mu_S", "mu_C", "gamma_s", "gamma_q", "gamma_c"),
    *("R_c", "k_piN", "N_cc", "R_cc", "T_kin"),
)
R_C, K_PIN, N_CC, R_CC, T_KIN = range(INPUT_NAMES.index("R_c"), len(INPUT_NAMES))

POINT = build_dtype(
    "beta volume k_piN",
    # `bypasses_table`: some class is summed by mass node. `high_precision`: all classes are, with more terms.
    # The fields from `interacting` on are the same for all points.
    # `extra_terms` is the largest charge of a hadron in a canonical ensemble, and otherwise 0.
    "interval bypasses_table high_precision attractive interacting needs_energy extra_terms max_terms has_charm",
    ("alpha", "f8", (NUMBER_COUNT,)),  # the potential of each conserved number
    ("chebyshev", "f8", (CHEBYSHEV_SIZE,)),
    ("input_columns", "i8", (len(INPUT_NAMES),)),  # the column of each of INPUT_NAMES in a batch's points, or -1
    ("max_log_z", "f8", (MAX_TERMS + 1,)),  # indexed by the number of terms
    ("term_counts", "u1", (TERM_COUNT_BINS,)),  # its inverse, in bins of -ln z
)

# Fixes the `density` of the conserved number along `direction`, by solving for the alpha with index `potential`.
# `total` is the exact charge in the correlation volume.
CONSTRAINT = build_dtype(
    "total density positive_sum negative_sum start_alpha step", "potential", ("direction", "f8", (NUMBER_COUNT,))
)


class GasState(NamedTuple):
    """All data that a kernel reads and writes. The fields up to `series` are thread-local."""

    point: Records  # one POINT
    classes: Records
    sectors: Records
    constraints: Records
    matrices: Array  # indexed by EXCLUSION, SECTOR_JACOBIAN and CONSTRAINT_JACOBIAN
    vectors: Array  # scratch rows, with one entry per sector or constraint
    series: Array  # (class, k): the Boltzmann density of the class at T / (k + 1), divided by z^(k + 1)
    nodes: Records
    entries: Records
    row_outputs: IntArray  # the output index of each row
    offsets: IntArray  # (interval, row): the index of the row's first term in `coefficients`
    coefficients: Array


EXCLUSION, SECTOR_JACOBIAN, CONSTRAINT_JACOBIAN = range(3)


class Batch(NamedTuple):
    """Input points, the couplings at each point, and the output buffers."""

    points: Array
    exclusion: Array  # (point, sector, sector), fm^3
    attraction: Array  # (point, sector), MeV fm^3
    values: Array
    solved: Array  # (point, SOLVABLE)
    status: np.ndarray
