"""The table of options. It defines both the command line and the keys of a configuration file."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from hrgx.cli import value_types as types
from hrgx.cli.value_types import COUNT, FLAG, LABEL, NUMBER, TEXT, ValueType, allow_table, build_choice_type

Settings = dict[str, Any]  # values by the key of their option; all can be stored in TOML


@dataclass(frozen=True)
class Option:
    """`key` is the Python keyword that the option sets, if there is one, and its name in a configuration file.

    The value is a dict if `metavar` contains "=", and a list if `is_list`; both are given by repeating the flag.
    """

    key: str
    metavar: str
    help: str
    type: ValueType = TEXT
    flag: str = ""  # by default, `key` with hyphens. A flag that starts with "--no-" sets false.
    is_list: bool = False
    bare_key: str | None = None  # in a dict, the key of a value that is given without one
    is_path: bool = False
    suffixes: tuple[str, ...] = ()  # of an output file

    @property
    def is_dict(self) -> bool:
        return "=" in self.metavar

    def get_flag(self) -> str:
        return self.flag or "--" + self.key.replace("_", "-")


def _build_output_option(key: str, suffixes: tuple[str, ...], help: str) -> Option:
    return Option(key, "FILE", f"{help} ({', '.join(suffixes)})", is_path=True, suffixes=suffixes)


# fmt: off
READER_OPTIONS = (
    Option("energy", "GEV", "sqrt(s_NN) if the file omits it; to filter the data, use --select", LABEL),
    Option("centrality", "BIN", "centrality bin if the file omits it, e.g. 0-5"),
    Option("system", "NAME", "collision system if the file omits it, e.g. Au-Au"),
    Option("acceptance", "NAME", "dN/dy or 4pi, if the file omits it"),
    Option("format", "NAME", "file format, if the content is ambiguous"),
    Option("tables", "NAME", "workbook sheet or archive table to read", flag="--sheet", is_list=True),
    Option("columns", "HEADER=ROLE", "role of a column; an empty ROLE skips the column", flag="--column"),
    Option("rows", "HEADER=VALUE", "read only the rows with this value in a column", LABEL, "--row"),
    Option("species", "[ALIAS=]SPECIES", "species of a name in the file, or of a file that names none", bare_key=""),
    Option("scale", "[COLUMN=]FACTOR", "factor from the numbers in the file to yields", NUMBER, bare_key=""),
    Option("decimal", "SIGN", "decimal separator, if the numbers are ambiguous", build_choice_type(".", ",")),
)
DATA_OPTIONS = (
    Option("select", "DIM=LABELS", "keep part of the data: energy=39, species=K+,p or temperature=110:160",
           types.LABELS),
    Option("without", "SPECIES", "predict a measured species, but leave it out of the fit", is_list=True),
    Option("feed_down", "[SPECIES=]SETTING", "decays that the yields include: strong+em, weak, strong, none, or "
           "partial, as in 'Lambda=strong+em + 0.5 Xi-'", types.FEED_DOWN, bare_key="others"),
    Option("correlated", "", "ignore the correlations of built-in data sets", FLAG, "--no-correlations"),
    Option("correlate", "STRENGTH", "model the correlations of the systematic errors; 1 is the baseline", NUMBER),
    Option("correlation_length", "LENGTH", "range of those correlations, in bins, or in MeV for lattice data", NUMBER),
    Option("covariance", "FILE", "total covariance matrix, which replaces the errors (.csv, .npy, .nc)", is_path=True),
    Option("error_sources", "NAME=FRACTION", "add an error that is fully correlated within each set of yields, e.g. "
           "normalisation=5%", allow_table(types.FRACTION), "--error-source"),
    Option("merge_bins", "BINS", "average the yields into wider centrality bins, e.g. 0-10,40-80", types.TEXT_LIST),
)
CATALOG_OPTIONS = (
    Option("catalog", "LIST", "name of a built-in hadron list, or path of a list file", is_path=True),
    Option("decays", "FILE", "decay table of a list file", is_list=True, is_path=True),
    Option("max_mass", "MEV", "drop hadrons above this mass", NUMBER),
    Option("nuclei", "STATES", "add light nuclei: ground (states only), or excited (states too)",
           build_choice_type("ground", "excited")),
    Option("charm", "", "add charmed hadrons", FLAG),
)
GAS_OPTIONS = (
    Option("statistics", "NAME", "quantum (default) or boltzmann"),
    Option("widths", "NAME", "resonance widths: zero (default), breit-wigner or energy-dependent"),
    Option("phase_shifts", "TABLE", "replace N* and Delta by phase shifts: pi-N, or a CSV file", is_path=True),
    Option("interaction", "NAME", "cross-ev, diagonal-ev or van-der-waals; by default the gas is ideal"),
    Option("groups", "NAME", "scheme of the hard-core radii of an excluded-volume model", types.TEXT_OR_GROUPS),
    Option("ensemble", "NAME", "grand-canonical (default), strangeness-canonical or canonical"),
    Option("conserved", "CHARGES", "charges that the canonical ensemble conserves exactly, any of BQSC"),
    Option("total_charges", "CHARGE=N", "total of an exactly conserved charge, e.g. B=2", types.INTEGER,
           "--total-charge"),
    Option("charm_balance", "", "solve gamma_c from the number of charm pairs, the parameter N_cc", FLAG),
    Option("strangeness_neutral", "", "solve mu_S from zero net strangeness", FLAG),
    Option("charge_to_baryon", "RATIO", "solve mu_Q from this ratio Q/B, e.g. 0.4", NUMBER),
    Option("partial_equilibrium", "", "let resonances stay in equilibrium down to T_kin", FLAG),
    Option("frozen_width", "MEV", "in partial equilibrium, species narrower than this freeze out at T", NUMBER),
)
FIT_OPTIONS = (
    Option("likelihood", "NAME", "log-normal (default), or gaussian with the errors as tabulated"),
    Option("basis", "NAME", "fit the yields (default), or the principal components of their ratios (pca)"),
    Option("components", "N", "with --basis pca, number of components to keep", COUNT),
    Option("priors", "NAME=LOW:HIGH", "fit a parameter within these bounds, or with a SciPy distribution as in "
           "'T=norm(156,2)'; 'T[0-5]=...' applies to one bin", allow_table(types.PRIOR), "--prior"),
    Option("fixed", "NAME=VALUE", "fix a parameter; 'T[0-5]=...' applies to one bin", allow_table(NUMBER), "--fix"),
    Option("tied", "NAME=FORMULA", "compute a parameter from bin coordinates and other parameters, as in "
           "'volume=v*dnch_deta'; a new name needs --prior", allow_table(TEXT), "--tie"),
    Option("shared", "NAME", "make a parameter common to all bins", is_list=True),
    Option("sequential", "", "give strange and non-strange species separate freeze-outs", types.FLAG_OR_GROUPS),
)
SAMPLING_OPTIONS = (
    Option("seed", "N", "random seed; by default one is drawn and recorded", types.SEED),
    Option("ess", "N", "target effective sample size of every parameter", COUNT),
    Option("walkers", "N", "total number of walkers", COUNT),
    Option("ensembles", "N", "number of independent ensembles of walkers", COUNT),
    Option("burn_in", "N", "number of burn-in steps", COUNT),
    Option("steps", "N", "run this many steps, instead of running until convergence", COUNT),
    Option("draws", "N", "number of draws to store per walker", COUNT),
    Option("max_steps", "N", "stop after this many steps, even without convergence", COUNT),
    Option("start", "NAME", "start the walkers at the mode (default) or across the prior"),
    Option("emulator", "gp", "sample a Gaussian-process emulator instead of the model", build_choice_type("gp")),
)
RUN_OPTIONS = (
    Option("workers", "N", "fit the energies in N processes", COUNT),
    Option("checkpoint", "DIRECTORY", "keep completed work here, so that the same command resumes an interrupted run; "
           "by default calibrate uses a temporary directory next to its first output file", is_path=True),
    Option("progress", "", "disable the progress bar", FLAG, "--no-progress"),
)
DERIVED_OPTIONS = (
    Option("predict", "SPECIES", "print a predicted yield or ratio, e.g. Omega- or 'K+ / pi+'", is_list=True),
    Option("thermodynamics", "", "print the energy, entropy and baryon densities at freeze-out", FLAG),
    Option("systematics", "SOURCE=VARIANTS", "variants that are alternatives for one choice, e.g. 'list=2020,2026'; "
           "every other variant is a source of its own", types.TEXT_LIST),
    Option("average", "WEIGHTS", "mix the variants' posteriors with weights 'evidence' or 'equal', and use the mixture "
           "for the summary, predictions, tables and figure", build_choice_type("evidence", "equal")),
)
RESULT_OPTION = _build_output_option("output", (".nc", ".nc4"), "save the result")
OUTPUT_OPTIONS = (
    _build_output_option("report", (".html", ".htm"), "write a self-contained report"),
    _build_output_option("table", (".csv", ".tex"), "write the table of parameters"),
    _build_output_option("systematics_table", (".csv", ".tex"), "write the parameters with their systematic errors"),
    _build_output_option("data_table", (".tex",), "write the table of data against model"),
    _build_output_option("derived_table", (".csv",), "write the values of --predict and --thermodynamics"),
    _build_output_option("figure", (".png", ".pdf", ".svg"), "plot the result"),
    Option("table_columns", "NAMES", "columns of a .tex table of parameters, e.g. npart,T,mu_B,chi2", types.TEXT_LIST),
    Option("interval", "LEVEL", "errors in a .tex table of parameters: 68, 90 or 95 (percent), or sd", LABEL),
    Option("versus", "COORDINATE", "make --figure a plot against energy, npart, dnch_deta or another coordinate"),
    Option("plot", "QUANTITY", "parameter, yield or ratio for --versus; by default all parameters", is_list=True),
)
# fmt: on

SOURCE_OPTION = Option("source", "DATA", "name of a built-in data set, or a path", is_path=True)
DATASET_OPTIONS = READER_OPTIONS + DATA_OPTIONS
MODEL_OPTIONS = CATALOG_OPTIONS + GAS_OPTIONS
OUTPUT_FILE_OPTIONS = tuple(option for option in (RESULT_OPTION, *OUTPUT_OPTIONS) if option.suffixes)
PARAMETER_KEYS = ("priors", "fixed", "tied")  # a parameter is in at most one of them


def get_option_groups(command: str) -> dict[str, tuple[Option, ...]]:
    """Return the options of a subcommand by their heading in the help text."""
    if command == "summary":
        return {"derived quantities": DERIVED_OPTIONS, "output": OUTPUT_OPTIONS}
    return {
        "output": (RESULT_OPTION, *OUTPUT_OPTIONS),
        "data": DATA_OPTIONS,
        "reading files": READER_OPTIONS,
        "model": MODEL_OPTIONS,
        "parameters, in MeV and fm": FIT_OPTIONS,
        **({"sampling": SAMPLING_OPTIONS} if command == "calibrate" else {}),
        "derived quantities": DERIVED_OPTIONS,
        "execution": RUN_OPTIONS,
    }


def select_settings(settings: Settings, options: Collection[Option]) -> Settings:
    return {option.key: settings[option.key] for option in options if option.key in settings}


def merge_settings(base: Settings, changes: Settings) -> Settings:
    """Return `base` with `changes`. Dicts merge by key, and None removes a setting."""
    merged = dict(base)
    for key in PARAMETER_KEYS & base.keys():
        moved_names = {name for other in PARAMETER_KEYS if other != key for name in changes.get(other) or ()}
        merged[key] = {name: value for name, value in base[key].items() if name not in moved_names}
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(merged.get(key), dict):
            value = merge_settings(merged[key], value)
        merged[key] = value
    return {key: value for key, value in merged.items() if value is not None}
