"""`Dataset.calibrate` and `Dataset.hrgx`. Each method is the public function of its name, given the Dataset first."""

from collections.abc import Callable
from functools import partial
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

import xarray as xr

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
from hrgx.data import correlate, covariance, merge_bins, with_feed_down, write_fist_yields
from hrgx.data.ratio_pca import from_components, independent_ratios, ratio_pca, to_components
from hrgx.fitting.calibrate import calibrate
from hrgx.fitting.fit import fit
from hrgx.report.page import report
from hrgx.results.arviz_export import to_arviz_file, to_inference_data
from hrgx.results.storage import save
from hrgx.results.summary import summary
from hrgx.results.tables import to_csv, to_latex

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


class AccessorMethod(Generic[Arguments, Returned]):
    """A descriptor that exposes a function as a method of an accessor, with the function's docstring."""

    def __init__(self, function: Callable[Concatenate[Any, Arguments], Returned]) -> None:
        self.function = function

    def __get__(self, accessor: Any, owner: type | None = None) -> Callable[Arguments, Returned]:
        method = partial(self.function) if accessor is None else partial(self.function, accessor._dataset)
        method.__doc__ = self.function.__doc__
        return method


class _Accessor:
    def __init__(self, dataset: xr.Dataset) -> None:
        self._dataset = dataset


@xr.register_dataset_accessor("calibrate")
class CalibrateAccessor(_Accessor):
    __doc__ = calibrate.__doc__

    def __call__(self, *arguments: Any, **options: Any) -> xr.Dataset:
        return calibrate(self._dataset, *arguments, **options)


class PlotAccessor(_Accessor):
    """The figures of `hrgx.plots`."""

    leave_one_out = AccessorMethod(plots.leave_one_out)
    comparison = AccessorMethod(plots.comparison)
    parameter_correlations = AccessorMethod(plots.parameter_correlations)
    posterior_differences = AccessorMethod(plots.posterior_differences)
    coverage = AccessorMethod(plots.coverage)
    freezeout_curve = AccessorMethod(plots.freezeout_curve)
    overview = AccessorMethod(plots.overview)
    versus = AccessorMethod(plots.versus)
    corner = AccessorMethod(plots.corner)
    pulls = AccessorMethod(plots.pulls)
    trace = AccessorMethod(plots.trace)
    bands = AccessorMethod(plots.bands)
    energy_scan = AccessorMethod(plots.energy_scan)
    phase_diagram = AccessorMethod(plots.phase_diagram)
    boxes = AccessorMethod(plots.boxes)
    forest = AccessorMethod(plots.forest)
    covariance = AccessorMethod(plots.covariance)
    profile = AccessorMethod(plots.profile)
    origins = AccessorMethod(plots.origins)
    predictions = AccessorMethod(plots.predictions)
    explained_variance = AccessorMethod(plots.explained_variance)
    loadings = AccessorMethod(plots.loadings)
    leading_ratios = AccessorMethod(plots.leading_ratios)
    ratio_bands = AccessorMethod(plots.ratio_bands)
    sensitivity = AccessorMethod(plots.sensitivity)
    validation = AccessorMethod(plots.validation)


@xr.register_dataset_accessor("hrgx")
class HrgxAccessor(_Accessor):
    """The public functions of hrgx that take data or a result first."""

    correlate = AccessorMethod(correlate)
    covariance = AccessorMethod(covariance)
    merge_bins = AccessorMethod(merge_bins)
    with_feed_down = AccessorMethod(with_feed_down)
    write_fist_yields = AccessorMethod(write_fist_yields)
    fit = AccessorMethod(fit)
    variants = AccessorMethod(variants)
    systematics = AccessorMethod(systematics)
    average = AccessorMethod(average)
    summary = AccessorMethod(summary)
    predict = AccessorMethod(predict)
    thermodynamics = AccessorMethod(thermodynamics)
    profile = AccessorMethod(profile)
    extend = AccessorMethod(extend)
    save = AccessorMethod(save)
    to_inference_data = AccessorMethod(to_inference_data)
    to_arviz_file = AccessorMethod(to_arviz_file)
    to_csv = AccessorMethod(to_csv)
    to_latex = AccessorMethod(to_latex)
    origins = AccessorMethod(origins)
    leave_one_out = AccessorMethod(leave_one_out)
    predictive_p_value = AccessorMethod(predictive_p_value)
    evidence = AccessorMethod(evidence)
    compare = AccessorMethod(compare)
    compare_posteriors = AccessorMethod(compare_posteriors)
    parameter_correlations = AccessorMethod(parameter_correlations)
    freezeout_curve = AccessorMethod(freezeout_curve)
    predict_at = AccessorMethod(predict_at)
    coverage = AccessorMethod(coverage)
    report = AccessorMethod(report)
    ratio_pca = AccessorMethod(ratio_pca)
    independent_ratios = AccessorMethod(independent_ratios)
    to_components = AccessorMethod(to_components)
    from_components = AccessorMethod(from_components)
    compare_ratios = AccessorMethod(compare_ratios)
    sobol = AccessorMethod(sobol)

    @property
    def plot(self) -> PlotAccessor:
        return PlotAccessor(self._dataset)
