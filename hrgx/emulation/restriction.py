"""A response as a function of its free inputs alone, outside a fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hrgx.arrays import Array
from hrgx.errors import InputError, check_choice
from hrgx.models.parameters import parse_rules
from hrgx.models.protocol import Model
from hrgx.response import Response
from hrgx.stats.priors import Prior


@dataclass(frozen=True, eq=False)
class RestrictedResponse:
    """`response` as a function of the inputs that are not `fixed`."""

    response: Response
    fixed: Mapping[str, float]

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(name for name in self.response.inputs if name not in self.fixed)

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.response.outputs

    def __call__(self, points: Array, /) -> Array:
        full_points = np.tile([self.fixed.get(name, np.nan) for name in self.response.inputs], (len(points), 1))
        full_points[:, [name not in self.fixed for name in self.response.inputs]] = points
        return self.response(full_points)


def restrict_response(
    model: Model, response: Response, priors: Mapping[str, Any] | None, fixed: Mapping[str, Any] | None
) -> tuple[RestrictedResponse, list[Prior]]:
    """Apply `priors` and `fixed` over the defaults of `model`. Also return the prior of each free input."""
    settings = {name: model.parameter_specs[name].default for name in response.inputs}
    for name, label, setting in parse_rules(priors, fixed):
        check_choice("parameter", name, settings)
        assert isinstance(setting, Prior | float)  # only `tied` gives formulas
        if label:
            raise InputError(f"There are no bins here, so {name} takes one prior or value, not a dict of them.")
        model.require_range(name, setting)
        settings[name] = setting
    if missing := [name for name, setting in settings.items() if setting is None]:
        raise InputError(f"Give priors or fixed values for {', '.join(missing)}.")
    if not (free_priors := [setting for setting in settings.values() if isinstance(setting, Prior)]):
        raise InputError("Every parameter is fixed. Give at least one a prior.")
    return RestrictedResponse(response, {name: v for name, v in settings.items() if isinstance(v, float)}), free_priors
