"""The published data sets that ship with hrgx."""

from functools import cache
from importlib.resources import files
from io import BytesIO
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from hrgx.data.bins import average_over_bin, parse_bin_edges
from hrgx.data.readers.delimited import read_delimited
from hrgx.data.readers.input_files import InputFile
from hrgx.data.readers.read_options import ReadOptions
from hrgx.data.schema import BIN_PROPERTIES, build_dataset, get_data_attributes
from hrgx.data.shared_errors import COEFFICIENTS
from hrgx.labels import build_attributes
from hrgx.units import get_attributes

_LATTICE_CAUTION = "The six observables of the equation of state all follow from P(T): fit one or two of them."
_COEFFICIENT_COLUMNS = dict(zip(("pair", "bins", "pair_bins"), COEFFICIENTS, strict=True))


class Metadata(NamedTuple):
    """The metadata of a built-in data set. If `system` is empty, its table or centrality.csv gives the system."""

    description: str
    system: str = ""
    acceptance: str = "dN/dy"
    caution: str = ""


DATASETS = {
    "central": Metadata("Ten species in 0-5% Au-Au (STAR) and Pb-Pb (ALICE) at eight energies, 7.7 to 2760 GeV"),
    "star-auau": Metadata(
        "STAR Au-Au at six energies, 7.7 to 200 GeV, in the published bins",
        "Au-Au",
        caution="Below 200 GeV only the most central bins have hyperons. Peripheral bins need a free gamma_s.",
    ),
    "star-auau-14p5": Metadata(
        "STAR Au-Au at 14.5 GeV: pions, kaons and protons in nine bins",
        caution="In 70-80% the proton yield looks low and the error of K- too small; both are as in the record.",
    ),
    "star-auau-3-4pi": Metadata(
        "STAR Au-Au at 3 GeV in full phase space: protons, nuclei and strange hadrons, but no pions",
        caution="The acceptance of the two phi ratios is not stated, and is taken as 4 pi. Outside 0-10%, the yields "
        "of nuclei may include spectator fragments.",
    ),
    "star-auau-nuclei": Metadata(
        "STAR Au-Au, 7.7 to 200 GeV: deuterons, tritons, and protons corrected for weak decays",
        caution="The protons are those of star-auau with another feed-down: fit only one of the two. Values from "
        "arXiv:1903.11778 are yields per participant pair times Npart/2, and their errors include that of Npart.",
    ),
    "alice-pbpb-2760": Metadata("ALICE Pb-Pb at 2.76 TeV in the published bins, which differ between species", "Pb-Pb"),
    "alice-pbpb-2760-nine-bins": Metadata("ALICE Pb-Pb at 2.76 TeV, 11 species in nine bins; 30 interpolated", "Pb-Pb"),
    "alice-pbpb-2760-nuclei": Metadata("ALICE light nuclei in Pb-Pb at 2.76 TeV; too few to fit alone", "Pb-Pb"),
    "alice-pbpb-5020": Metadata(
        "ALICE Pb-Pb at 5.02 TeV in nine bins; particles and antiparticles together",
        "Pb-Pb",
        caution="0-10% has no pions, charged kaons or protons, so its T rests on other species than that of 10-20%.",
    ),
    "alice-pbpb-5020-nuclei": Metadata(
        "ALICE light nuclei and hypertriton in Pb-Pb at 5.02 TeV",
        caution="Deuterons are not fitted, because their recorded systematic errors (0.9 to 5%) look too small. The "
        "record's centrality axis for the hypertriton runs backwards; the largest yield was assigned to 0-10%.",
    ),
    "alice-pbpb-resonances": Metadata(
        "ALICE short-lived resonances in Pb-Pb at 2.76 and 5.02 TeV; predicted, not fitted",
        caution="A yield and its ratio are one measurement: fit only one of them. Bins were matched by dNch/deta.",
    ),
    "alice-xexe-5440-ratios": Metadata(
        "ALICE Xe-Xe at 5.44 TeV: ratios of kaons, protons and phi to pions",
        caution="The record labels phi as divided by the sum of the pions, but its numbers are over their mean, and "
        "are stored as such.",
    ),
    "alice-ppb-5020": Metadata(
        "ALICE p-Pb at 5.02 TeV in seven multiplicity classes",
        caution="The record's axis for Xi and Omega runs backwards, and was reversed. A second transcription agrees to "
        "0.3%, except for Xi (3.5%) and Omega (6%) in 80-100%.",
    ),
    "alice-pp-7000": Metadata("ALICE pp at 7 TeV in the multiplicity classes I to X", "pp"),
    "na49-4pi": Metadata("NA49 central Pb-Pb at five energies, 6.27 to 17.27 GeV, in full phase space", "Pb-Pb", "4pi"),
    "lattice-wuppertal-budapest": Metadata(
        "Continuum equation of state and susceptibilities, 110 to 175 MeV", caution=_LATTICE_CAUTION
    ),
    "lattice-hotqcd": Metadata(
        "Continuum equation of state and susceptibilities, 130 to 175 MeV", caution=_LATTICE_CAUTION
    ),
}


def list_datasets() -> dict[str, str]:
    """Return the built-in names that `open_dataset` accepts, each with a one-line description."""
    return {name: metadata.description for name, metadata in DATASETS.items()}


def _read_csv_bytes(name: str, directory: str = "yields") -> bytes:
    return (files("hrgx") / "catalogs" / directory / f"{name}.csv").read_bytes()


@cache
def _read_table(name: str, directory: str = "yields") -> pd.DataFrame:
    return pd.read_csv(BytesIO(_read_csv_bytes(name, directory)), comment="#", dtype={"species": object})


def _add_bin_properties(rows: pd.DataFrame, metadata: Metadata) -> pd.DataFrame:
    """Add the system, Npart and dNch/deta. A bin that centrality.csv lacks takes the mean of the bins that tile it."""
    table = _read_table("centrality")
    if "system" not in rows:
        systems = metadata.system or rows["energy"].map(dict(zip(table["energy"], table["system"], strict=True)))
        rows = rows.assign(system=systems, acceptance=metadata.acceptance)
    keys = list(zip(rows["system"], rows["energy"], rows["centrality"], strict=True))
    for name in BIN_PROPERTIES:
        values: dict[tuple[str, float], dict[str, float]] = {key[:2]: {} for key in keys}
        for system, energy, label, value in table[["system", "energy", "centrality", name]].dropna().to_numpy():
            values.setdefault((system, energy), {})[label] = value
        by_key = {key: average_over_bin(key[2], values[key[:2]]) for key in set(keys)}
        column = pd.Series([by_key[key] for key in keys], rows.index)
        rows[name] = rows[name].fillna(column) if name in rows else column
    return rows


def _compute_overlap(rows: pd.DataFrame) -> pd.Series:
    """Return the fraction of each systematic variance that does not exceed the species' median relative error.

    Only that part is shared between bins. Otherwise a fit could explain a trend with centrality by the shape of the
    errors, and move every bin: one T for alice-pp-7000 would lie 5 MeV above that of any single class.
    """
    is_lattice = "observable" in rows
    relative_error = abs((rows["error_minus"] + rows["error_plus"] if is_lattice else rows["sys"]) / rows["value"])
    keys = [rows[key] for key in (("observable",) if is_lattice else ("energy", "species"))]
    return (relative_error.groupby(keys).transform("median") / relative_error).clip(upper=1) ** 2


def _add_correlations(rows: pd.DataFrame, name: str, directory: str) -> pd.DataFrame:
    """Add the coefficients of correlations.csv, and the origin of each interpolated or assumed value."""
    table = _read_table("correlations", directory)
    columns = [column for column in _COEFFICIENT_COLUMNS if column in table]
    entries = zip(table["reference"], table["species"].fillna(""), table[columns].to_numpy(float), strict=True)
    by_key = {(paper, species): row for paper, text, row in entries for species in text.split() or [""]}
    keys = zip(rows["reference"], rows.get("species", rows.get("observable")), strict=True)
    coefficients = pd.DataFrame([by_key.get(key, by_key[key[0], ""]) for key in keys], rows.index, columns)
    source = _read_table(name, directory)
    published = 1 - (source.get("sys_uncorrelated", np.nan) / rows.get("sys", np.nan)) ** 2
    published = pd.Series(published, rows.index)
    coefficients = coefficients.mul(published.fillna(1), axis=0).assign(bins=published.fillna(coefficients["bins"]))
    across_bins = [column for column in columns if column != "pair"]
    coefficients[across_bins] = coefficients[across_bins].mul(_compute_overlap(rows).where(published.isna(), 1), axis=0)
    rows = rows.join(coefficients.rename(columns=_COEFFICIENT_COLUMNS))
    if not rows["status"].isin((origins := _read_table("derived-values"))["status"]).any():
        return rows
    return rows.merge(origins, how="left", on=["status", "species", "centrality"]).fillna({"derived_from": ""})


@cache
def _build_rows(name: str, correlated: bool) -> pd.DataFrame:
    directory = "lattice" if name.startswith("lattice-") else "yields"
    rows = read_delimited(InputFile(name, _read_csv_bytes(name, directory)), ReadOptions())
    rows = _add_bin_properties(rows, DATASETS[name]) if directory == "yields" else rows
    return _add_correlations(rows, name, directory) if correlated else rows


def read_builtin_rows(name: str, correlated: bool = True) -> pd.DataFrame:
    """Return the rows of a built-in data set. Yields include their system, acceptance, Npart and dNch/deta."""
    return _build_rows(name, bool(correlated)).copy()


def _build_grid(name: str, dims: tuple[str, ...]) -> xr.Dataset:
    """Return the columns of the table `name` over `dims`, whose first is the energy."""
    rows = _read_table(name)
    labels = {dim: np.array(rows[dim].unique(), object) for dim in dims} | {"energy": np.unique(rows["energy"])}
    if "centrality" in labels:
        labels["centrality"] = np.array(sorted(labels["centrality"], key=parse_bin_edges), object)
    grid = rows.set_index(list(dims)).reindex(pd.MultiIndex.from_product(labels.values())).fillna({"reference": ""})
    variables = {column: (dims, grid[column].to_numpy(copy=True).reshape(grid.index.levshape)) for column in grid}
    return build_dataset(variables, {dim: (dim, values) for dim, values in labels.items()}, name)


def star_fits() -> xr.Dataset:
    """Return STAR's published thermal fits (arXiv:1701.07065) over (energy, centrality, fit), for comparison.

    The fits are grand-canonical to yields (GCEY) and to ratios (GCER), and strangeness-canonical to yields (SCEY).
    """
    fits = _build_grid("comparison-star-fits", ("energy", "centrality", "fit"))
    for column in map(str, list(fits)):
        if column.endswith("_error"):
            attributes = get_attributes(column.removesuffix("_error"))
            fits[column].attrs = attributes | {"long_name": f"error of the {attributes['long_name']}"}
    fits["chi2_ndf"].attrs["long_name"] = "chi-squared per degree of freedom"
    fits["fit"].attrs["long_name"] = "ensemble and fitted quantities"
    return fits


def star_cumulants() -> xr.Dataset:
    """Return STAR's net-proton cumulant ratios in 0-5% Au-Au (arXiv:2101.12413) over (energy, observable).

    They hold for 0.4 < pT < 2 GeV and |y| < 0.5, as the coordinates record. That acceptance is not modelled, so they
    are for drawing beside `HRG.cumulants`, not for fitting.
    """
    ratios = _build_grid("comparison-star-net-proton", ("energy", "observable")).rename(source="reference")
    ratios["observable"].attrs = build_attributes("ratio of cumulants")
    attributes = {
        "pt_min": build_attributes("lowest transverse momentum", "GeV"),
        "pt_max": build_attributes("highest transverse momentum", "GeV"),
        "y_max": build_attributes("largest absolute rapidity"),
        **{name: ratios[name].attrs for name in ("system", "centrality", "species")},
    }
    ratios["reference"].attrs = get_data_attributes("reference")
    return ratios.assign_coords({name: ((), ratios[name].values[0, 0], attrs) for name, attrs in attributes.items()})
