"""Figures. Each function takes the data first and returns a matplotlib Figure; matplotlib is imported on first use."""

from hrgx.plots.chi2_plots import profile, trace
from hrgx.plots.corner_plot import corner
from hrgx.plots.correlations import covariance, parameter_correlations, posterior_differences
from hrgx.plots.emulator_validation import validation
from hrgx.plots.energy_scans import energy_scan, freezeout_curve, phase_diagram
from hrgx.plots.model_checks import comparison, coverage, leave_one_out
from hrgx.plots.overview_plot import overview
from hrgx.plots.parameter_intervals import boxes, forest
from hrgx.plots.prediction_bands import bands
from hrgx.plots.ratios import explained_variance, leading_ratios, loadings, ratio_bands
from hrgx.plots.residuals import pulls
from hrgx.plots.sobol_indices import sensitivity
from hrgx.plots.versus_plot import versus
from hrgx.plots.yields import origins, predictions

__all__ = [
    "bands",
    "boxes",
    "comparison",
    "corner",
    "covariance",
    "coverage",
    "energy_scan",
    "explained_variance",
    "forest",
    "freezeout_curve",
    "leading_ratios",
    "leave_one_out",
    "loadings",
    "origins",
    "overview",
    "parameter_correlations",
    "phase_diagram",
    "posterior_differences",
    "predictions",
    "profile",
    "pulls",
    "ratio_bands",
    "sensitivity",
    "trace",
    "validation",
    "versus",
]
