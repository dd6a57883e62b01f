"""The `Model` protocol: all that fits, emulators and analyses need from a model.

`HRG`, `Emulator` and `FunctionModel`, which users know as `hrgx.Model`, implement it.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import xarray as xr

from hrgx.data.observations import Datum
from hrgx.errors import InputError
from hrgx.models.observable import Observable
from hrgx.models.parameters import ParameterSpec, Setting
from hrgx.response import Response

OutputSelection = xr.Dataset | str | Sequence[str] | None


class SerialisedModel(NamedTuple):
    """A model as a result stores it."""

    settings: Mapping[str, object]  # JSON-compatible
    hadron_list: str


@runtime_checkable
class Model(Protocol):
    """Models are hashable and picklable."""

    @property
    def parameter_specs(self) -> Mapping[str, ParameterSpec]:
        """The parameters, in the order in which results list them."""

    @property
    def solved(self) -> tuple[str, ...]:
        """Quantities that the model's constraints determine in each region. Results list them with the parameters."""

    def get_observable(self, datum: Datum) -> Observable:
        """Return the observable that predicts `datum`."""

    def adapt_to_data(self, data: Sequence[Datum]) -> "Model":
        """Return this model, or an extension of it that can predict `data`."""

    def resolve_names(self, names: Sequence[str] | None) -> list[str]:
        """Return the canonical names of quantities to predict; for None, the names of all elementary ones."""

    def build_response(self, outputs: OutputSelection = None, feed_down: str | None = None) -> Response:
        """Return the response that `design` evaluates for these of its arguments."""

    def build_solved_response(self) -> Response:
        """Return the response whose outputs are `solved`, if there are any."""

    def require_range(self, name: str, setting: Setting) -> None:
        """Raise InputError if the model cannot be used with this prior or fixed value."""

    def serialise_model(self) -> SerialisedModel | None:
        """Return what a result stores, or None for a model that the user must pass again."""


def check_model(model: object) -> None:
    if isinstance(model, type) or not isinstance(model, Model):
        raise InputError(f"The model must be an hrgx.HRG, an hrgx.Model or an emulator, got {model!r}.")
