"""The hadron resonance gas: an immutable choice of physics, whose methods take its parameters as arguments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import xarray as xr

from hrgx.errors import InputError, check_choice
from hrgx.gas import labels
from hrgx.gas.bulk import BulkResponse, get_thermodynamic_names
from hrgx.gas.catalog import CatalogLike, freeze_catalog
from hrgx.gas.eos import chunk_parameters, evaluate_isentrope
from hrgx.gas.fit_model import GasModel
from hrgx.gas.grids import Grid, evaluate_grid
from hrgx.gas.options import (
    GasOptions,
    get_interaction_parameters,
    get_solved_names,
    parse_conserved,
    parse_frozen_width,
    parse_groups,
    parse_totals,
)
from hrgx.gas.parameters import complete_parameters, get_default_values, get_input_names
from hrgx.gas.phase_shifts import parse_phase_shifts
from hrgx.gas.responses import get_origin_response
from hrgx.physics.definitions import PointFunction
from hrgx.stats.priors import Prior

_DEFAULTS: dict[str, object] = {"statistics": "quantum", "widths": "zero", "ensemble": "grand-canonical"}
_DEFAULTS |= dict.fromkeys(["strangeness_neutral", "partial_equilibrium", "charm_balance"], False)

SpeciesArgument = str | int | Sequence[str | int]
FeedDownArgument = str | Mapping[str, Any]


def _expose_option(name: str, doc: str) -> Any:
    return property(lambda gas: gas._options.to_settings()[name], doc=doc)


@dataclass(frozen=True, init=False, repr=False)
class HRG(GasModel):
    """A hadron resonance gas. Gases with equal lists and options are equal, and share their tables.

    Parameters
    ----------
    catalog
        A built-in list's name, the path of a Thermal-FIST list, or a Dataset from `open_catalog`.
    statistics
        "quantum" or "boltzmann".
    widths
        "zero", "breit-wigner" or "energy-dependent".
    interaction
        None, "cross-ev", "diagonal-ev" or "van-der-waals".
    ensemble
        "grand-canonical", "strangeness-canonical" or "canonical". The last two are for the ideal gas.
    conserved
        With "canonical", the charges that are exact: any of "BQSC", by default "BQS". The others keep their potentials.
    strangeness_neutral
        Solve mu_S from a net strangeness of zero.
    charge_to_baryon
        Solve mu_Q from this ratio of net charge to net baryon number.
    groups
        Radius groups in place of the eight flavour groups, as {name: members}, each giving a parameter
        r_<name>. Members are species, flavour groups, "mesons", "baryons", "antibaryons" or "rest"; the most specific
        takes precedence. With "diagonal-ev", "mass" makes volumes proportional to mass, with the one radius r_p.
    total_charges
        The exact totals in the correlation volume, as {"B": 2, "Q": 2}. They default to 0.
    phase_shifts
        "pi-N" replaces every N* and Delta by the measured pion-nucleon phase shifts, scaled by the parameter k_piN
        (arXiv:1808.03102). A CSV file or DataFrame gives other waves, with the columns isospin, spin (J), orbital (L),
        mass (MeV) and phase (degrees, continuous).
    partial_equilibrium
        Cool the grand-canonical ideal gas from T to T_kin, at fixed entropy and fixed total numbers of the frozen
        species (arXiv:1908.11730). Nuclei follow the Saha equation. `expansion` is the solved ratio of the volumes.
    frozen_width
        With partial equilibrium, strongly decaying hadrons narrower than this are frozen too; by default 15 MeV.
    charm_balance
        Solve gamma_c from N_cc, the number of charm pairs within the radius R. Giving N_cc implies it.

    Notes
    -----
    Methods take parameters as keywords: T, mu_B, mu_S, mu_Q (MeV), gamma_s, gamma_q, R_c or R (fm), k_c, radii (fm),
    a (MeV fm^3), b (fm^3), k_piN, T_kin (MeV), and with charmed hadrons mu_C (MeV) and gamma_c or N_cc.
    Each is a number, a pint quantity, a list (a dimension of that name; `temperature` for T) or a DataArray
    (broadcast by name, lazy if it is). Solved quantities become coordinates. A point
    without a value raises InputError, or with errors="nan" gives NaN and a `status` coordinate.
    """

    def __init__(
        self,
        catalog: CatalogLike = "pdg2026",
        *,
        statistics: str = "quantum",
        widths: str = "zero",
        interaction: str | None = None,
        ensemble: str = "grand-canonical",
        strangeness_neutral: bool = False,
        charge_to_baryon: float | None = None,
        groups: str | Mapping[str, Any] | None = None,
        total_charges: Mapping[str, int] | None = None,
        conserved: str | None = None,
        phase_shifts: Any = None,
        partial_equilibrium: bool = False,
        frozen_width: Any = None,
        charm_balance: bool = False,
    ) -> None:
        options = GasOptions(
            freeze_catalog(catalog),
            statistics,
            widths,
            interaction,
            ensemble,
            strangeness_neutral,
            charge_to_baryon,
            parse_groups(groups),
            parse_totals(total_charges),
            parse_conserved(conserved),
            parse_phase_shifts(phase_shifts),
            partial_equilibrium,
            parse_frozen_width(frozen_width),
            charm_balance,
        )
        object.__setattr__(self, "_options", options)

    statistics = _expose_option("statistics", "'quantum' or 'boltzmann'.")
    widths = _expose_option("widths", "The treatment of resonance widths.")
    interaction = _expose_option("interaction", "The name of the interaction, or None.")
    ensemble = _expose_option("ensemble", "The name of the ensemble.")
    strangeness_neutral = _expose_option("strangeness_neutral", "Whether mu_S is solved.")
    charge_to_baryon = _expose_option("charge_to_baryon", "The Q/B from which mu_Q is solved, or None.")
    groups = _expose_option("groups", "The user-defined radius groups, or None.")
    total_charges = _expose_option("total_charges", "The non-zero exact totals, or None.")
    conserved = _expose_option("conserved", "The exact charges, or None for those of the ensemble.")
    phase_shifts = _expose_option("phase_shifts", "'pi-N', the columns of the user's table of waves, or None.")
    partial_equilibrium = _expose_option("partial_equilibrium", "Whether the gas cools to T_kin.")
    frozen_width = _expose_option("frozen_width", "In MeV, or None without partial equilibrium.")
    charm_balance = _expose_option("charm_balance", "Whether gamma_c is solved from N_cc.")

    def __repr__(self) -> str:
        arguments = [repr(self._options.catalog.dataset.attrs["name"])]
        for name, value in self._options.to_settings().items():
            if isinstance(value, dict) and name != "total_charges":
                arguments.append(name + "={" + ", ".join(f"{key!r}: ..." for key in value) + "}")
            elif value != _DEFAULTS.get(name):
                arguments.append(f"{name}={value!r}")
        return f"HRG({', '.join(arguments)})"

    def replace(self, **changes: Any) -> "HRG":
        """Return a gas with some options, or the `catalog`, changed."""
        options = {"catalog": self._options.catalog, **self._options.to_settings()}
        for name in changes:
            check_choice("option", name, options)
        return type(self)(**options | changes)

    def with_nuclei(self, excited: bool = False) -> "HRG":
        """Return the same gas with d, t, He3, He4, the hypertriton and their antiparticles.

        `excited` also adds the particle-unstable nuclear levels that decay into them, and heavier hypernuclei.
        """
        check_choice("value of excited", excited, (False, True))
        catalog = self._options.catalog
        return self.replace(catalog=catalog.with_excited_nuclei if excited else catalog.with_nuclei)

    def with_charm(self) -> "HRG":
        """Return the same gas with the established charmed hadrons and charmonia, and so with gamma_c and mu_C."""
        return self.replace(catalog=self._options.catalog.with_charm)

    @property
    def hadrons(self) -> xr.Dataset:
        """A copy of the hadron list."""
        return self._options.catalog.dataset.copy(deep=True)

    @property
    def parameters(self) -> tuple[str, ...]:
        """The parameter names, T first, without solved potentials and those of exactly conserved charges."""
        return get_input_names(self._options)

    @property
    def solved(self) -> tuple[str, ...]:
        """The potentials that the constraints determine, gamma_c from N_cc, and the expansion up to T_kin."""
        return get_solved_names(self._options)

    @property
    def interaction_parameters(self) -> tuple[str, ...]:
        """The radii, or a and b."""
        return get_interaction_parameters(self._options)

    @property
    def defaults(self) -> dict[str, float]:
        """The values of omitted parameters. Radii are 0; a and b are those of nuclear matter."""
        return dict(get_default_values(self._options))

    @property
    def default_priors(self) -> dict[str, tuple[float, float]]:
        """The bounds of the flat prior of each parameter of the interaction."""
        defaults = {name: spec.default for name, spec in self.parameter_specs.items()}
        return {name: (prior.low, prior.high) for name, prior in defaults.items() if isinstance(prior, Prior)}

    def _evaluate_grid(self, function: PointFunction, count: int, parameters: dict[str, Any], errors: str) -> Grid:
        return evaluate_grid(function, count, *complete_parameters(self._options, parameters), self.solved, errors)

    def densities(
        self,
        species: SpeciesArgument | None = None,
        *,
        feed_down: FeedDownArgument = "strong+em",
        errors: str = "raise",
        **parameters: Any,
    ) -> xr.DataArray:
        """Return densities in fm^-3 of species, sums, means, products or ratios; by default of all species.

        `feed_down` is a convention, or fractions of weak parents as in {"Omega-": 0.5}, or either of them by species,
        as in {"Lambda": {"Omega-": 0.5}}. With partial equilibrium, densities are yields per fm^3 of the volume at T.
        """
        gas = self.adapt_to_parameters(parameters)
        selection = labels.select_species(gas._options, species, feed_down)
        grid = gas._evaluate_grid(selection.evaluate_points, selection.template.size, parameters, errors)
        return grid.to_array(selection.template)

    def origins(
        self, species: str | int, *, feed_down: FeedDownArgument = "strong+em", errors: str = "raise", **parameters: Any
    ) -> xr.Dataset:
        """Return the contributions to a species: its `density` in fm^-3 and `share` along `parent`.

        The first parent is "primordial". The others are the primordial hadrons whose decay chains produce the species,
        sorted by share if the parameters are scalars. Phase shifts appear as parents such as "Delta(piN)++".
        """
        gas, name = self.adapt_to_parameters(parameters), labels.parse_single_species(self._options, species, "origins")
        setting = labels.parse_feed_down_argument(feed_down).get_setting(((name, 1.0),))
        response = get_origin_response(gas._options, name, setting)
        grid = gas._evaluate_grid(response.evaluate_points, len(response.outputs), parameters, errors)
        return labels.label_origins(grid, response)

    def cumulants(
        self,
        species: SpeciesArgument,
        *,
        feed_down: FeedDownArgument = "strong+em",
        acceptance: float | Mapping[str, float] = 1.0,
        errors: str = "raise",
        **parameters: Any,
    ) -> xr.DataArray:
        """Return the grand-canonical cumulants of signed sums such as "p - pbar", in fm^-3, along `order` 1 to 4.

        They include quantum statistics, interactions, and the randomness of the decays that `feed_down` counts.
        `acceptance` is the probability of detecting a final particle, for all species or as {"p": 0.6, "pbar": 0.5}.
        Global charge conservation and momentum cuts are left out.
        """
        from hrgx.gas import cumulants  # imports numba

        gas, table = self.adapt_to_parameters(parameters), labels.parse_feed_down_argument(feed_down)
        texts, is_scalar = labels.parse_species_argument(gas._options, species)
        probabilities = cumulants.parse_acceptance(gas._options, acceptance)
        response = cumulants.get_cumulant_response(gas._options, texts, table, probabilities)
        grid = gas._evaluate_grid(response.evaluate_points, len(response.outputs), parameters, errors)
        return grid.to_array(cumulants.get_cumulant_template(texts, is_scalar, table))

    def _select_observables(self, names: Sequence[str] | None) -> tuple[str, ...]:
        return get_thermodynamic_names(self._options) if names is None else labels.parse_observable_names(names)

    def _evaluate_bulk(self, names: tuple[str, ...], scaled: bool, errors: str, parameters: dict) -> xr.Dataset:
        gas = self.adapt_to_parameters(parameters)
        response = BulkResponse(gas._options, gas.parameters, names, bool(scaled))
        grid = gas._evaluate_grid(response.evaluate_points, len(names), parameters, errors)
        return grid.to_dataset({name: labels.get_bulk_attributes(name, scaled) for name in names})

    def thermodynamics(self, *, scaled: bool = False, errors: str = "raise", **parameters: Any) -> xr.Dataset:
        """Return pressure, energy and entropy density, trace anomaly, heat capacity, c_s^2 and net charge densities.

        They are in MeV and fm or, if `scaled`, made dimensionless by a power of T. The heat capacity is T ds/dT at
        fixed potentials. The speed of sound is the isentropic one, and c_s^2 = s / C_V at zero potentials.
        With partial equilibrium they are those at T_kin, without the heat capacity and the speed of sound.
        """
        return self._evaluate_bulk(get_thermodynamic_names(self._options), scaled, errors, parameters)

    def susceptibilities(self, names: str | Sequence[str], *, errors: str = "raise", **parameters: Any) -> xr.Dataset:
        """Return derivatives of P / T^4 by mu / T to fourth order, such as "chi2B" or "chi211BQS", and their ratios.

        "R42B" is chi4B / chi2B, and likewise for any two orders of one charge. "C_BS" is -3 chi11BS / chi2S.
        """
        return self._evaluate_bulk(labels.parse_observable_names(names), True, errors, parameters)

    def equation_of_state(
        self,
        observables: Sequence[str] | None = None,
        *,
        scaled: bool = False,
        chunks: Mapping[str, int] | None = None,
        **parameters: Any,
    ) -> xr.Dataset:
        """Return a lazy table of thermodynamic observables and susceptibilities, with a `status` for each point.

        The default `observables` are those of `thermodynamics`. Failed points are NaN. The table is computed block by
        block when loaded or written; `chunks` sets the block lengths.
        """
        complete_parameters(self.adapt_to_parameters(parameters)._options, parameters)
        names = self._select_observables(observables)
        return self._evaluate_bulk(names, scaled, "nan", chunk_parameters(parameters, chunks))

    def isentropes(
        self,
        entropy_per_baryon: Any,
        observables: Sequence[str] | None = None,
        *,
        scaled: bool = False,
        chunks: Mapping[str, int] | None = None,
        **parameters: Any,
    ) -> xr.Dataset:
        """Like `equation_of_state`, along trajectories of fixed s / n_B. mu_B is solved, and is a coordinate."""
        if "mu_B" not in self.parameters or "mu_B" in parameters:
            raise InputError("An isentrope solves for mu_B: it cannot be given, nor can B be conserved exactly.")
        gas, names = self.adapt_to_parameters(parameters), self._select_observables(observables)
        complete_parameters(gas._options, parameters)
        function = partial(evaluate_isentrope, BulkResponse(gas._options, gas.parameters, names, bool(scaled)))
        parameters = chunk_parameters({"entropy_per_baryon": entropy_per_baryon} | parameters, chunks, cost=16)
        target = parameters.pop("entropy_per_baryon")
        values, passed_names = complete_parameters(gas._options, parameters)
        values = dict(("entropy_per_baryon", target) if name == "mu_B" else (name, values[name]) for name in values)
        passed_names, solved = ("entropy_per_baryon", *passed_names), ("mu_B", *gas.solved)
        grid = evaluate_grid(function, len(names), values, passed_names, solved, "nan")
        return grid.to_dataset({name: labels.get_bulk_attributes(name, scaled) for name in names})
