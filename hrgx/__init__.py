"""Bayesian freeze-out fits with the hadron resonance gas."""

from hrgx import accessors as accessors
from hrgx import plots
from hrgx.analyses.average import average
from hrgx.analyses.compare import compare
from hrgx.analyses.compare_posteriors import compare_posteriors, parameter_correlations
from hrgx.analyses.compare_ratios import compare_ratios
from hrgx.analyses.coverage import coverage
from hrgx.analyses.evidence import evidence
from hrgx.analyses.extend import extend
from hrgx.analyses.freezeout_curve import freezeout_curve
from hrgx.analyses.leave_one_out import leave_one_out
from hrgx.analyses.origins import origins
from hrgx.analyses.predict import predict
from hrgx.analyses.predict_at import predict_at
from hrgx.analyses.predictive_p_value import predictive_p_value
from hrgx.analyses.profile import profile
from hrgx.analyses.sobol import sobol
from hrgx.analyses.thermodynamics import thermodynamics
from hrgx.analyses.variants import systematics, variants
from hrgx.data import (
    correlate,
    covariance,
    from_dataframe,
    from_measurements,
    from_yields,
    list_datasets,
    merge_bins,
    merge_yields,
    open_dataset,
    star_cumulants,
    star_fits,
    with_feed_down,
    write_fist_yields,
)
from hrgx.data.ratio_pca import from_components, independent_ratios, ratio_pca, to_components
from hrgx.emulation.designs import design, design_from_table
from hrgx.emulation.emulator import Emulator, Training
from hrgx.errors import FitWarning, InputError
from hrgx.fitting.calibrate import calibrate
from hrgx.fitting.fit import fit
from hrgx.gas.model import HRG
from hrgx.hadrons import check_catalog, merge_catalogs, open_catalog, parse_species, write_fist_catalog
from hrgx.models.function import FunctionModel as Model
from hrgx.report.page import report
from hrgx.results.arviz_export import to_arviz_file, to_inference_data
from hrgx.results.storage import save
from hrgx.results.summary import summary
from hrgx.results.tables import to_csv, to_latex
from hrgx.version import __version__ as __version__

__all__ = [
    "HRG",
    "Emulator",
    "FitWarning",
    "InputError",
    "Model",
    "Training",
    "average",
    "calibrate",
    "check_catalog",
    "compare",
    "compare_posteriors",
    "compare_ratios",
    "correlate",
    "covariance",
    "coverage",
    "design",
    "design_from_table",
    "evidence",
    "extend",
    "fit",
    "freezeout_curve",
    "from_components",
    "from_dataframe",
    "from_measurements",
    "from_yields",
    "independent_ratios",
    "leave_one_out",
    "list_datasets",
    "merge_bins",
    "merge_catalogs",
    "merge_yields",
    "open_catalog",
    "open_dataset",
    "origins",
    "parameter_correlations",
    "parse_species",
    "plots",
    "predict",
    "predict_at",
    "predictive_p_value",
    "profile",
    "ratio_pca",
    "report",
    "save",
    "sobol",
    "star_cumulants",
    "star_fits",
    "summary",
    "systematics",
    "thermodynamics",
    "to_arviz_file",
    "to_components",
    "to_csv",
    "to_inference_data",
    "to_latex",
    "variants",
    "with_feed_down",
    "write_fist_catalog",
    "write_fist_yields",
]
