"""Complete the PDG's partial branching fractions of a hadron into channels that sum to 1."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from math import sqrt

from hrgx.hadrons.builder.isospin import compute_charge_fractions, list_couplings
from hrgx.hadrons.builder.modes import FinalState, Mode, Product, parse_final_state, strip_charges
from hrgx.hadrons.builder.multiplets import HIDDEN_STRANGENESS, Multiplet
from hrgx.hadrons.states import ANNIHILATION_RULE, NON_HADRONS, Channel, State

RULES = {
    "pdg": "the PDG's fraction, or the middle of its range; the fractions add up to 0.9-1.1 and are scaled to 1",
    "pdg-overlapping": "the same, but overlapping modes made them add up to more than 1.1",
    "pdg-partial": "the PDG's fraction, unscaled, where they add up to less than 0.9",
    "rest-to-limit": "what is missing, given to the modes that have a lower limit",
    "rest-to-seen": "what is missing, shared among the open modes that the PDG calls seen",
    "rest-to-phase-space": "what is missing, shared by spins and momentum among open two-body channels",
    "pdg-scaled-up": "the PDG's fractions, scaled to 1 because no other mode is left to take what is missing",
    "model-chosen": "fractions chosen for six states with one or two dominant modes and no complete PDG fractions",
    "mixing": "K0 is half K0S and half K0L",
}

CHARM_RULES = {
    "model-chosen": "fractions chosen for three multiplets whose PDG modes overlap, are incomplete or are radiative",
    ANNIHILATION_RULE: "what is missing below the open-charm threshold: annihilation, whose products are omitted",
}

_MIN_FRACTION = 1e-3  # smaller branching fractions count as zero
_MIN_COMPLETE_SUM, _MAX_COMPLETE_SUM = 0.9, 1.1
_PAIR_SUPPRESSION = 0.3  # factor per strange or baryon pair that an inferred mode must create
_ASSUMED_FRACTIONS = {
    "a0(980)": {"eta pi": 0.85, "K Kbar": 0.15},  # from the PDG's ratio of the two, 0.172
    "f0(980)": {"pi pi": 0.8, "K Kbar": 0.2},
    "b1(1235)": {"omega pi": 1.0},
    "a1(1260)": {"rho pi": 1.0},
    "h1(1415)": {"K^* Kbar": 1.0},
    "Omega(2012)": {"Xi Kbar": 1.0},
    "Ds1(2536)": {"D^* K": 1.0},
    "Ds2*(2573)": {"D K": 0.95, "D^* K": 0.05},
    "Xi_c'": {"Xi_c gamma": 1.0},
}
_LOWEST_MESONS = ("pi", "eta", "K", "rho", "omega", "K*", "eta'", "phi")
_LOWEST_MULTIPLETS = (*_LOWEST_MESONS, "N", "Lambda", "Sigma", "Delta", "Xi", "Sigma(1385)", "Xi(1530)", "Omega")

Weights = dict[FinalState, float]


def _normalise_weights(weights: Weights, total: float = 1.0) -> Weights:
    return {final_state: total * weight / sum(weights.values()) for final_state, weight in weights.items()}


def _sum_weights(summands: list[Weights]) -> Weights:
    total: Weights = defaultdict(float)
    for weights in summands:
        for final_state, weight in weights.items():
            total[final_state] += weight
    return dict(total)


def _flatten_modes(modes: list[Mode]) -> Iterator[Mode]:
    for mode in modes:
        yield mode
        yield from _flatten_modes(mode.submodes)


def _is_hadronic(final_state: FinalState) -> bool:
    return bool(final_state) and not any(product.name in NON_HADRONS for product in final_state)


def _count_strange_quarks(multiplet: Multiplet) -> int:
    return 2 if HIDDEN_STRANGENESS.get(multiplet.name) == 2 else abs(multiplet.members[0].S)


def select_modes(modes: list[Mode], multiplets: dict[str, Multiplet], requires_charm: bool) -> list[Mode]:
    """Replace each mode by its submodes if a product is not in `multiplets`, or if none has the required charm."""
    selected = []
    for mode in modes:
        submodes = select_modes(mode.submodes, multiplets, requires_charm)
        try:
            names = [product.name for product in parse_final_state(mode.text) if product.name not in NON_HADRONS]
            has_charm = sum(multiplets[name].has_charm for name in names) > 0
        except KeyError:  # an inclusive mode, a state outside the list, or a notation that is not a final state
            selected += submodes
        else:
            selected += [replace(mode, submodes=submodes)] if has_charm or not requires_charm else submodes
    return selected


@dataclass(frozen=True)
class ChannelBuilder:
    """Applies `RULES` to the PDG's `modes` of `state`, one charge state of `multiplet`."""

    state: State
    multiplet: Multiplet
    modes: list[Mode]
    multiplets: dict[str, Multiplet]

    def build_channels(self) -> list[Channel]:
        """Return the channels in descending order of branching fraction."""
        fractions: dict[tuple[tuple[str, ...], str], float] = defaultdict(float)
        for rule, weights in self._apply_rules().items():
            for final_state, weight in weights.items():
                charge_fractions = self._split_by_charge(final_state) if final_state else {(): 1.0}
                for daughters, charge_fraction in charge_fractions.items():
                    fractions[daughters, rule] += weight * charge_fraction
        channels = [Channel(self.state.name, round(fraction, 8), *key) for key, fraction in fractions.items()]
        return sorted(channels, key=lambda channel: (-channel.branching, channel.daughters, channel.rule))

    def _apply_rules(self) -> dict[str, Weights]:
        if assumed := _ASSUMED_FRACTIONS.get(self.multiplet.name):
            return {"model-chosen": {parse_final_state(text): fraction for text, fraction in assumed.items()}}
        measured = _sum_weights([self._collect_fractions(mode) for mode in self.modes if not self._is_duplicate(mode)])
        total = sum(measured.values())
        if self.state.charm_quarks == 2 and self.state.mass < 2 * self.multiplets["D"].mass:
            return {"pdg-partial": measured, ANNIHILATION_RULE: {(): 1 - total}}
        if total >= _MIN_COMPLETE_SUM:
            return {"pdg" if total <= _MAX_COMPLETE_SUM else "pdg-overlapping": _normalise_weights(measured)}
        excluded = {strip_charges(final_state) for final_state in measured}
        if weights := _sum_weights([self._collect_fractions(mode) for mode in self.modes if mode.is_lower_limit]):
            rule = "rest-to-limit"
        elif weights := self._weight_seen_modes(self.modes, excluded):
            rule = "rest-to-seen"
        elif weights := self._weight_two_body_modes(excluded):
            rule = "rest-to-phase-space"
        elif measured:
            return {"pdg-scaled-up": _normalise_weights(measured)}
        else:
            raise ValueError(f"No rule determines the decays of {self.state.name}.")
        return {"pdg-partial": measured, rule: _normalise_weights(weights, 1 - total)}

    def _split_by_charge(self, final_state: FinalState) -> dict[tuple[str, ...], float]:
        return compute_charge_fractions(self.state, self.multiplet.isospin, final_state, self.multiplets)

    def _is_duplicate(self, mode: Mode) -> bool:
        """Return whether `mode` is one charge state of another mode that also has a branching fraction."""
        if not mode.fraction or mode.fraction < _MIN_FRACTION:
            return False
        final_state = parse_final_state(mode.text)
        measured = [parse_final_state(other.text) for other in self.modes if (other.fraction or 0) >= _MIN_FRACTION]
        return final_state != strip_charges(final_state) and strip_charges(final_state) in measured

    def _collect_fractions(self, mode: Mode) -> Weights:
        """Scale submodes that exceed `mode.fraction` down to it; otherwise assign the remainder to `mode`."""
        fractions = _sum_weights([self._collect_fractions(submode) for submode in mode.submodes])
        if mode.is_excluded or mode.fraction is None:
            return fractions
        remainder = mode.fraction - sum(fractions.values())
        if remainder < 0 and not mode.is_lower_limit:
            return _normalise_weights(fractions, mode.fraction)
        if remainder < _MIN_FRACTION or not (final_state := parse_final_state(mode.text)):
            return fractions
        # Explicit charges describe one member only, so the strong decays of a multiplet are split by isospin.
        # D*0 and D*+ are too close to their thresholds for that, and each has its own table.
        is_split = self.multiplet.isospin and self.state.decay == "strong" and self.multiplet.name != "D*"
        if _is_hadronic(final_state) and is_split:
            final_state = strip_charges(final_state)
        if self._split_by_charge(final_state):
            return _sum_weights([fractions, {final_state: remainder}])
        if _is_hadronic(final_state):
            raise ValueError(f"{self.state.name} cannot decay to {mode.text}.")
        return fractions

    def _weight_seen_modes(self, modes: list[Mode], excluded: set[FinalState]) -> Weights:
        """Weight the open modes that are seen but have no fraction. Submodes take precedence over their mode."""
        weights: Weights = {}
        for mode in modes:
            if mode.fraction is not None:
                continue
            if submode_weights := self._weight_seen_modes(mode.submodes, excluded):
                weights |= submode_weights
            elif mode.seen_weight:
                final_state = strip_charges(parse_final_state(mode.text))
                if _is_hadronic(final_state) and final_state not in excluded and self._is_open(final_state):
                    weights[final_state] = mode.seen_weight * self._compute_suppression(final_state)
        return weights

    def _weight_two_body_modes(self, excluded: set[FinalState]) -> Weights:
        constrained = [mode for mode in _flatten_modes(self.modes) if mode.is_excluded or mode.fraction is not None]
        excluded = excluded | {strip_charges(parse_final_state(mode.text)) for mode in constrained}
        weights = {}
        for first, second in combinations_with_replacement([self.multiplets[name] for name in _LOWEST_MULTIPLETS], 2):
            final_state = strip_charges((Product(first.name), Product(second.name)))
            if final_state not in excluded and self._is_open(final_state) and self._conserves_parities(first, second):
                mass, mass_sum, mass_gap = self.multiplet.mass, first.mass + second.mass, first.mass - second.mass
                momentum = sqrt((mass**2 - mass_sum**2) * (mass**2 - mass_gap**2)) / (2 * mass)
                degeneracy = float((2 * first.spin + 1) * (2 * second.spin + 1))
                weights[final_state] = degeneracy * momentum * self._compute_suppression(final_state)
        return weights

    def _conserves_parities(self, first: Multiplet, second: Multiplet) -> bool:
        """Return whether the decay conserves G-parity, and parity in at least one partial wave."""
        parent = self.multiplet
        waves = [wave for spin in list_couplings(first.spin, second.spin) for wave in list_couplings(spin, parent.spin)]
        parities = {parent.parity * first.parity * second.parity * (-1) ** int(wave) for wave in waves}
        return parent.g_parity * first.g_parity * second.g_parity >= 0 and max(parities) >= 0

    def _is_open(self, final_state: FinalState) -> bool:
        """Return whether all products are established, lighter in total than the parent, and allowed by isospin."""
        if not all(product.name in self.multiplets for product in final_state):
            return False
        mass_sum = sum(self.multiplets[product.name].mass for product in final_state)
        return mass_sum < self.multiplet.mass and bool(self._split_by_charge(final_state))

    def _compute_suppression(self, final_state: FinalState) -> float:
        strange_quarks = sum(_count_strange_quarks(self.multiplets[product.name]) for product in final_state)
        strange_pairs = max(strange_quarks - _count_strange_quarks(self.multiplet), 0) // 2
        return _PAIR_SUPPRESSION ** (strange_pairs + sum(product.is_antiparticle for product in final_state))
