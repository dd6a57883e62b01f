"""The stored format of a result: the writer, and the reader that rebuilds each fit from it."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache

import numpy as np
import xarray as xr

from hrgx.arrays import Array, Indices, build_object_array
from hrgx.context.fit_context import FitContext, hash_hadron_list
from hrgx.context.options import FitOptions, Settings
from hrgx.data.netcdf import FORMAT_VERSION
from hrgx.data.observations import Datum
from hrgx.errors import InputError
from hrgx.gas.catalog import load_serialised
from hrgx.gas.model import HRG
from hrgx.labels import Coordinates, build_variable, index_energy_of_bins
from hrgx.models.parameters import GLOBAL, ParameterKey, Region
from hrgx.models.protocol import Model, check_model
from hrgx.results.inputs import build_input_records, read_observations, read_settings
from hrgx.results.layout import Layout, read_layout
from hrgx.results.mixture import refuse_mixture
from hrgx.results.records import SAMPLE_DIMS, BestFitRecord, InputRecord
from hrgx.seeds import derive_generator
from hrgx.stats.parameters import Tilt
from hrgx.stats.predictor import UNIT_VOLUME_RADIUS
from hrgx.sweeps.bin_coordinates import BIN_COORDS
from hrgx.sweeps.outputs import STATUS_FIELD, Columns, Field, FitOutput, Schema, get_fields, stack_outputs
from hrgx.sweeps.runner import get_versions
from hrgx.sweeps.sweep import Sweep

_SEGMENT_LENGTH = 250  # characters of the hadron list per array element; xarray would print one long string in full


def build_result_schema(sweep: Sweep, layout: Layout, fields: dict[str, Field], coords: Coordinates) -> Schema:
    """Return the schema of a result. `fields` and `coords` are those that are particular to the method."""
    inputs = sweep.coords
    if layout.bins and "centrality" in inputs.dims and set(layout.bins) <= set(inputs["centrality"].values):
        inputs = inputs.sel(centrality=list(layout.bins))
    elif layout.bins or "centrality" in inputs.dims:
        by_bin = [name for name in inputs.coords if name in BIN_COORDS or "centrality" in inputs[name].dims]
        inputs = inputs.drop_vars(by_bin)
    coords = {**{str(name): coord.variable for name, coord in inputs.coords.items()}, **layout.to_coords(), **coords}
    fields = {**fields, **get_fields(BestFitRecord, bins=layout.bin_dims), **STATUS_FIELD}
    layout.check_parameter_names([*fields, *coords, *sweep.coords.coords, *get_fields(InputRecord), "hadron_list"])
    return Schema(sweep.dims, layout.get_parameter_fields(SAMPLE_DIMS if "draw" in coords else ()) | fields, coords)


@lru_cache(maxsize=8)
def _split_text(text: str, starts: range) -> np.ndarray:
    return np.array([text[start : start + _SEGMENT_LENGTH] for start in starts], object)


def _split_hadron_lists(texts: np.ndarray, dims: tuple[str, ...]) -> xr.Variable:
    """Return the hadron list of each fit in segments, along only those of `dims` on which it depends."""
    is_varying = [bool((texts != texts.take([0], axis)).any()) for axis in range(len(dims))]
    texts = texts[(*(slice(None) if flag else 0 for flag in is_varying), ...)]
    starts = range(0, max(max(map(len, texts.flat)), 1), _SEGMENT_LENGTH)
    segments = np.array([_split_text(text, starts) for text in texts.flat])
    dims = (*(dim for dim, flag in zip(dims, is_varying, strict=True) if flag), "hadron_list_piece")
    return build_variable(dims, segments.reshape(*texts.shape, -1), "the hadron list as JSON, in pieces to be joined")


def write_result(sweep: Sweep, layout: Layout, schema: Schema, run_settings: Settings, columns: Columns) -> xr.Dataset:
    """Return the self-contained result: the output `columns` with the data, the settings and the hadron list."""
    datum_labels = xr.Coordinates({"datum": xr.Variable("datum", np.arange(len(layout.data)))}, indexes={})
    inputs = Schema(sweep.dims, get_fields(InputRecord), datum_labels)  # which needs only their number
    records = [FitOutput.from_records(record) for record in build_input_records(sweep.fits, layout, run_settings)]
    input_columns = stack_outputs(inputs.types, records, sweep.shape)
    variables = schema.build_variables(columns) | inputs.build_variables(input_columns)
    hadron_lists = build_object_array([fit.options.hadron_list for fit in sweep.fits], sweep.shape)
    variables["hadron_list"] = _split_hadron_lists(hadron_lists, sweep.dims)
    for dim, labels in zip(Region._fields, (layout.bins, layout.freezeouts), strict=True):
        if labels:
            variables[f"{dim}_label"] = build_variable(dim, labels, f"label along {dim}, which survives drop=True")
    digest = " ".join(map(hash_hadron_list, dict.fromkeys(hadron_lists.flat)))
    attrs = {"hrgx_format": FORMAT_VERSION, "hadron_list_sha256": digest, "versions": get_versions()}
    return index_energy_of_bins(xr.Dataset(variables, schema.coords, attrs))


def get_fit_dims(result: xr.Dataset) -> tuple[str, ...]:
    """Return the dimensions along which `result` holds independent fits."""
    if not {"settings", "status", "hadron_list", "observed"} <= set(result.variables):
        raise InputError("This needs the result of calibrate or fit, with all its variables.")
    return tuple(map(str, result["status"].dims))


def get_sample_dims(result: xr.Dataset) -> tuple[str, ...]:
    return tuple(dim for dim in SAMPLE_DIMS if dim in result.dims)


def require_posterior(result: xr.Dataset) -> None:
    if "log_prob" not in result or not set(SAMPLE_DIMS) <= set(result["log_prob"].dims):
        raise InputError("This needs a posterior over (walker, draw), as calibrate returns it.")


def iterate_fits(result: xr.Dataset) -> Iterator[xr.Dataset]:
    """Yield the single fits of `result`, in C order over `get_fit_dims`."""
    dims = get_fit_dims(result)
    return (result.isel(dict(zip(dims, index, strict=True))) for index in np.ndindex(result["status"].shape))


def needs_user_model(result: xr.Dataset) -> bool:
    """Whether any fit of `result` was made with a model that results cannot store, and so has no hadron list."""
    return not all(result["hadron_list"].isel(hadron_list_piece=0).values.flat)


def _restore_model(settings: Settings, hadron_list: str, model: Model | None) -> Model:
    if settings["model"] is not None:
        return HRG(load_serialised(hadron_list), **settings["model"])
    if model is None or model.serialise_model() is not None:
        raise InputError("This result was made with your own model, which it cannot store. Pass it as model=.")
    return model


def read_models(result: xr.Dataset, model: Model | None) -> list[Model]:
    """Return the distinct models of `result`, with the user's `model` in place of one that it could not store.

    A `model` that no fit would use is an error.
    """
    if model is not None:
        check_model(model)
    settings, segments = result["settings"].variable, result["hadron_list"].variable.transpose(..., "hadron_list_piece")
    texts = build_object_array(
        ["".join(row) for row in segments.values.reshape(-1, segments.shape[-1])], segments.shape[:-1]
    )
    texts = xr.Variable(segments.dims[:-1], texts).set_dims(settings.sizes).values
    pairs = dict.fromkeys(zip(settings.values.flat, texts.flat, strict=True))
    models = list(dict.fromkeys(_restore_model(json.loads(text), hadron_list, model) for text, hadron_list in pairs))
    if model is not None and model not in models:
        raise InputError(
            f"This result was made with {models[0]!r}, which it stores, so model={model!r} cannot apply. Omit model=, "
            "or fit the data again with that model."
        )
    return models


def read_options(fit: xr.Dataset, model: Model | None = None) -> FitOptions:
    settings = read_settings(fit)
    return FitOptions.from_settings(settings, _restore_model(settings, "".join(fit["hadron_list"].values), model))


def select_parameter(result: xr.Dataset, key: ParameterKey) -> xr.DataArray | None:
    """Return one parameter in one region, or None if a selection has removed it from `result`."""
    if key.name not in result:
        return None
    values = result[key.name]
    for dim, label in key.region._asdict().items():
        if label and dim in result.coords and label not in result[dim].values:
            return None
        if dim in values.dims:
            values = values.sel({dim: label}) if label else values.max(dim)
    return values


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredFit(FitContext):
    """The context of one fit of a result, with the stored values."""

    dataset: xr.Dataset
    layout: Layout

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset, model: Model | None = None) -> "StoredFit":
        """`model` is used if the fit was made with a model that results cannot store."""
        refuse_mixture(dataset)
        if dims := get_fit_dims(dataset):
            raise InputError(f"This needs a single fit. Select one first, as in result.sel({dims[0]}=...).")
        if (status := str(dataset["status"].values)) != "ok":
            raise InputError(f"This fit failed: {status}")
        options, layout = read_options(dataset, model), read_layout(dataset)
        if options.model is model:  # the stored scopes apply, however the model is declared this time
            keys = [key for key, value in zip(layout.keys, dataset["best"].values, strict=True) if np.isfinite(value)]
            shared = {key.name for key in keys} - {key.name for key in keys if key.region != GLOBAL}
            shared = {*options.shared, *(shared & set(model.parameter_specs))}
            options = replace(options, shared=tuple(sorted(shared)), use_model_scopes=False)
        fit = cls(options, read_observations(dataset, layout), dataset=dataset, layout=layout)
        fit.check_data()
        return fit

    @property
    def settings(self) -> Settings:
        return read_settings(self.dataset)

    def find_prior_tilts(self) -> dict[ParameterKey, Tilt]:
        if "prior_exponent" not in self.dataset or not self.plan.offset_names:
            return {}
        rows = zip(self.plan.keys, *map(self.read_by_parameter, ("prior_exponent", "prior_pivot")), strict=True)
        return {key: Tilt(exponent, pivot) for key, exponent, pivot in rows if np.isfinite(exponent)}

    @property
    def selected_regions(self) -> list[Region]:
        """The regions that no selection has removed from the result."""
        coords = {dim: self.dataset[dim].values for dim in Region._fields if dim in self.dataset.coords}
        return [
            region
            for region in self.plan.regions
            if all(label in coords[dim] for dim, label in region._asdict().items() if label and dim in coords)
        ]

    def _stack_parameters(self, keys: Sequence[ParameterKey]) -> Array:
        dims = get_sample_dims(self.dataset)
        missing = np.full([self.dataset.sizes[dim] for dim in dims], np.nan)
        columns = [select_parameter(self.dataset, key) for key in keys]
        return np.stack([missing if column is None else column.transpose(*dims).values for column in columns], axis=-1)

    @cached_property
    def full_theta(self) -> Array:
        """Full parameter vectors over the sample dimensions; NaN in the regions that a selection has removed."""
        keys = self.plan.keys
        volumes = [ParameterKey("volume", region) for region in self.plan.parameter_map.marginalised]
        values = self._stack_parameters([*keys, *volumes])
        values[..., len(keys) :] = UNIT_VOLUME_RADIUS * np.cbrt(values[..., len(keys) :])
        return values

    @cached_property
    def theta(self) -> Array:
        """The free parameters: (walker, draw, parameters) of a posterior, or (parameters,) of a best fit."""
        if np.isnan(theta := self.full_theta[..., : len(self.plan.keys)]).any():
            raise InputError(
                "This needs every bin and draw of the fit, but some were removed from the result or masked."
            )
        return theta

    @property
    def has_model_error(self) -> bool:
        """Whether this is a posterior with sigma_th, which `predict_draws` includes."""
        return "model_offset" in self.dataset and self.plan.parameter_map.has_model_error

    def _read_sample_labels(self, dim: str) -> Indices:
        """Return the label along `dim` of each sample, or its position if the labels were dropped."""
        sizes = {name: self.dataset.sizes[name] for name in get_sample_dims(self.dataset)}
        labels = self.dataset.variables.get(dim)
        if labels is None:
            labels = xr.Variable(dim, np.arange(sizes[dim])) if dim in sizes else xr.Variable((), 0)
        return labels.set_dims(sizes).values.astype(np.intp)

    def get_offset(self, name: str) -> Array | float:
        """Return the model's error in ln(yield) of the species `name` and its antiparticle, at each draw.

        For a fitted species it was drawn with the posterior. For any other it is normal with the scale sigma_th, and
        depends only on the seed and the draw's labels, so every call and every selection of draws agree.
        """
        if not self.has_model_error:
            return 0.0
        dims = get_sample_dims(self.dataset)
        if name in self.plan.offset_names:
            if name not in self.layout.offset_names or "offset_species" not in self.dataset.dims:
                raise InputError("This needs all of `model_offset`, but some of offset_species were removed.")
            return self.dataset["model_offset"].sel(offset_species=name).transpose(*dims).values
        walker, draw = (self._read_sample_labels(dim) for dim in SAMPLE_DIMS)
        rng = derive_generator(self.settings["seed"], "offset", name)
        normal = rng.standard_normal((draw.max() + 1, max(self.settings["sampling"]["walkers"], walker.max() + 1)))
        return self.plan.parameter_map.map_nuisance(["sigma_th"])["sigma_th"](self.full_theta) * normal[draw, walker]

    def predict_draws(self, data: Sequence[Datum] | None = None) -> Array:
        """Return (samples..., data) at the stored values, with the model's error if the fit has one.

        By default the data are those of the fit, NaN where it does not determine them. Other `data` are predicted with
        one gas, and an unknown species is an error.
        """
        get_offset = cache(self.get_offset) if self.has_model_error else None
        if data is None:
            return self.predict_data(self.full_theta, get_offset)
        return self.plan.predict_data(data, self.full_theta, strict=True, get_offset=get_offset)

    def read_by_parameter(self, name: str) -> Array:
        """Return the variable `name`, such as "best" or "burn_in", with the free parameters along its last axis."""
        return self.dataset[name].transpose(..., "parameter").values[..., self.layout.get_key_indices(self.plan.keys)]

    def compute_digest(self, probe_model: bool) -> str:
        return hashlib.sha256(super().compute_digest(probe_model).encode() + self.full_theta.tobytes()).hexdigest()
