"""Splits labelled data into independent fits."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from hrgx.context.fit_context import FitContext
from hrgx.context.measurements import find_two_sided_rows
from hrgx.context.options import FitOptions
from hrgx.data.observations import DATUM_DIMS, DatasetArrays, extract_observations, stack_observations
from hrgx.data.validation import validate_data
from hrgx.errors import InputError, format_list
from hrgx.gas.model import HRG
from hrgx.labels import build_variable
from hrgx.models.parameters import parse_rules
from hrgx.models.protocol import Model
from hrgx.sweeps.bin_coordinates import BIN_COORDS, collect_bin_coordinates, join_bin_coordinates, split_energies

Data = xr.Dataset | Sequence[xr.Dataset]
# All other coordinates that have one value per fit enter its label.
_DESCRIPTIVE_COORDS = (*DATUM_DIMS, *BIN_COORDS, "system", "acceptance")


def group_fits_by_structure(fits: Sequence[FitContext]) -> list[list[int]]:
    """Return the indices of the runnable `fits`, in groups that differ only in their measured values and errors."""
    groups: dict[Hashable, list[int]] = {}
    for index, fit in enumerate(fits):
        if not fit.error:
            key = fit.options, fit.observations.structure_key, find_two_sided_rows(fit.observations)
            groups.setdefault(key, []).append(index)
    return list(groups.values())


def stack_fits(fits: Sequence[FitContext]) -> FitContext:
    return FitContext(fits[0].options, stack_observations([fit.observations for fit in fits]))


def _mark_invalid_fits(fits: list[FitContext]) -> list[FitContext]:
    """Set the `error` of each fit that cannot run. Raise InputError if none can."""
    errors = []
    for group in group_fits_by_structure(fits):
        try:
            stack_fits([fits[index] for index in group]).check_data()
        except InputError:
            for index in group:
                try:
                    replace(fits[index]).check_data()
                except InputError as error:
                    errors.append(error)
                    fits[index] = replace(fits[index], error=fits[index].prefix_label(error))
    if len(errors) == len(fits):
        raise type(errors[0])(str(errors[0]) if len(set(map(str, errors))) == 1 else fits[0].error)
    return fits


def _merge_coords(inputs: Sequence[xr.Dataset | xr.DataArray], dims: tuple[str, ...]) -> xr.Dataset:
    """Return the coordinates along `dims` and centrality, and the scalar ones, on which all `inputs` agree."""
    coords: dict[Hashable, xr.Variable] = {}
    conflicts = set()
    for name, coord in (pair for item in inputs for pair in item.coords.variables.items()):
        if name in dims and not coord.dims:  # an input that was selected along a dimension of the others
            continue
        is_inherited = set(coord.dims) <= {*dims, "centrality"} and name not in ("species", "observable", "temperature")
        if is_inherited and not coords.setdefault(name, coord).equals(coord) and name not in dims:
            conflicts.add(name)
    if "centrality" in conflicts:
        conflicts |= {name for name, coord in coords.items() if "centrality" in coord.dims}
    return xr.Dataset(coords={name: coord for name, coord in coords.items() if name not in conflicts})


def _select_scalar_labels(name: str, value: Any, datasets: Collection[xr.Dataset]) -> Any:
    """Return the fixed `value` at the labels that were selected from the data, as with .sel(energy=39)."""
    for dim in value.dims if isinstance(value, xr.DataArray) else ():
        labels = {dataset[dim].item() for dataset in datasets if dim in dataset.coords and not dataset[dim].ndim}
        if dim == "centrality" or not labels or any(dim in dataset.dims for dataset in datasets):
            continue
        if len(labels) > 1 or dim not in value.coords or not labels <= set(value[dim].values.tolist()):
            raise InputError(
                f"fixed[{name!r}] varies along {dim}, and must give one value for the data's {format_list(labels)}. "
                "Select it, or pass a dict by bin."
            )
        value = value.sel({dim: labels.pop()})
    return value


def _name_datasets(data: Data) -> dict[str, xr.Dataset]:
    """Return the data sets of `data` by distinct names."""
    datasets = [data] if isinstance(data, xr.Dataset) else list(data) if isinstance(data, list | tuple) else []
    if not datasets or not all(isinstance(item, xr.Dataset) and "value" in item for item in datasets):
        raise InputError("data must be a Dataset with the variable `value`, or a list of them. See open_dataset.")
    names = [str(dataset.attrs.get("name", "data")) for dataset in datasets]
    names = [name if names.count(name) == 1 else f"{name} ({index})" for index, name in enumerate(names, 1)]
    return dict(zip(names, datasets, strict=True))


def _is_scan(value: Any) -> bool:
    """Whether the fixed `value` differs between fits."""
    return isinstance(value, xr.DataArray) and bool(set(value.dims) - {"centrality"})


def _collect_chunk_sizes(inputs: Iterable[Any]) -> dict[Hashable, tuple[int, ...]]:
    """Return the chunks of the data sets and the scans among `inputs`; empty if none is lazy."""
    arrays = (
        x["value"] if isinstance(x, xr.Dataset) else x for x in inputs if isinstance(x, xr.Dataset) or _is_scan(x)
    )
    return {dim: chunks for array in arrays if array.chunks for dim, chunks in array.chunksizes.items()}


def _find_sweep_sizes(inputs: Sequence[xr.DataArray]) -> dict[str, int]:
    """Return the sizes of the dimensions that separate independent fits."""
    sizes = {str(dim): size for item in inputs for dim, size in item.sizes.items() if dim not in DATUM_DIMS}
    try:
        if len(inputs) > 1:
            xr.align(*inputs, join="exact", exclude=DATUM_DIMS, copy=False)
    except ValueError as error:
        raise InputError(f"The inputs must have the same labels along {', '.join(sizes)}: {error}") from error
    if not all(sizes.values()):
        raise InputError(f"The selection is empty along {min(sizes, key=sizes.__getitem__)}.")
    return sizes


def _build_fit_labels(coords: xr.Dataset, sizes: dict[str, int]) -> list[str]:
    """Return a label such as "energy = 39.0" for each fit, in C order."""
    shape = tuple(sizes.values())
    columns = dict(zip(sizes, np.indices(shape), strict=True))
    for name, coord in coords.coords.variables.items():
        if name not in _DESCRIPTIVE_COORDS and coord.dims in ((name,), ()):
            columns[str(name)] = coord.set_dims(sizes).values
    return [", ".join(f"{name} = {columns[name][index]}" for name in sorted(columns)) for index in np.ndindex(shape)]


@dataclass(frozen=True, eq=False)
class Sweep:
    """All fits of one call, in C order over `dims`. `chunks` is None unless the input was lazy."""

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    chunks: tuple[int | tuple[int, ...], ...] | None
    fits: Sequence[FitContext]
    coords: xr.Dataset

    @classmethod
    def from_data(cls, data: Data, model: Model | None, fixed: Mapping | None = None, **options: Any) -> "Sweep":
        """A DataArray in `fixed` is matched to the sweep by dimension name, and its new dimensions extend the sweep."""
        datasets = _name_datasets(data)
        chunk_sizes = _collect_chunk_sizes([*datasets.values(), *(fixed or {}).values()])
        if any("energy" in getattr(rule.setting, "names", ()) for rule in parse_rules(None, None, options.get("tied"))):
            datasets = split_energies({name: validate_data(x, name) for name, x in datasets.items()})
        fixed = {name: _select_scalar_labels(name, value, datasets.values()) for name, value in (fixed or {}).items()}
        scans = {name: value.compute() for name, value in fixed.items() if _is_scan(value)}
        sizes = _find_sweep_sizes([*(dataset["value"] for dataset in datasets.values()), *scans.values()])
        dims, shape = tuple(sizes), tuple(sizes.values())

        def build_options(indexers: Mapping[str, int]) -> FitOptions:
            selected = {name: scan.isel(indexers, missing_dims="ignore") for name, scan in scans.items()}
            return FitOptions.from_arguments(model, fixed=fixed | selected, **options)

        first_options = build_options(dict.fromkeys(dims, 0))
        use_correlations, coordinate_names = not first_options.is_as_tabulated, first_options.coordinate_names
        sources = [DatasetArrays(dataset, name, sizes, use_correlations) for name, dataset in datasets.items()]
        datasets = {source.name: source.dataset for source in sources}
        coords = _merge_coords([*datasets.values(), *scans.values()], dims)
        labels = _build_fit_labels(coords, sizes)
        fits = []
        for index, label in zip(np.ndindex(shape), labels, strict=True):
            indexers, observations = dict(zip(dims, index, strict=True)), extract_observations(sources, index)
            fit_options = build_options(indexers) if scans else first_options
            if isinstance(model, HRG) and (selected := model.select_fitted(observations.data)) != observations.data:
                observations = replace(observations, data=selected)
            if coordinate_names:
                values = collect_bin_coordinates(datasets, indexers, observations.data, coordinate_names)
                rows = ((name, *pair) for name in sorted(values) for pair in values[name].items())
                fit_options = replace(fit_options, coordinates=tuple(rows))
            fits.append(FitContext(fit_options, observations, label))
        if not dims:
            coords = join_bin_coordinates(coords, datasets, fits[0].observations.data)
        coords = coords.assign_coords({dim: np.arange(size) for dim, size in sizes.items() if dim not in coords.coords})
        chunks = tuple(chunk_sizes.get(dim, -1) for dim in dims) if chunk_sizes else None
        return cls(dims, shape, chunks, _mark_invalid_fits(fits), coords)


def add_model_error(sweep: Sweep) -> Sweep:
    """Return `sweep` with the default of a posterior: sigma_th is free wherever the user did not set it."""
    return replace(sweep, fits=[fit.add_model_error() for fit in sweep.fits])


def stack_sweeps(sweeps: Mapping[str, Sweep], dim: str, long_name: str) -> Sweep:
    """Join `sweeps` over the same labels along the new dimension `dim`."""
    first, fits = next(iter(sweeps.values())), []
    for name, sweep in sweeps.items():
        has_equal_labels = (sweep.coords[other].variable.equals(first.coords[other].variable) for other in first.dims)
        if sweep.dims != first.dims or dim in sweep.dims or not all(has_equal_labels):
            raise InputError(f"The {dim} {name!r} differs from the first along {', '.join(first.dims or sweep.dims)}.")
        for fit in sweep.fits:
            label = ", ".join(filter(None, (fit.label, f"{dim} = {name}")))
            fits.append(replace(fit, label=label, error=fit.error and f"{dim} = {name}, {fit.error}"))
    coords = _merge_coords([sweep.coords for sweep in sweeps.values()], first.dims)
    coords = coords.assign_coords({dim: build_variable(dim, list(sweeps), long_name)})
    chunks = None if first.chunks is None else (1, *first.chunks)
    return Sweep((dim, *first.dims), (len(sweeps), *first.shape), chunks, fits, coords)
