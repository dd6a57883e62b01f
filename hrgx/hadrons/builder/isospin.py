"""Split a decay into multiplets among its charge states."""

from collections import defaultdict
from fractions import Fraction
from functools import cache
from itertools import product as cartesian_product
from math import factorial, prod

from hrgx.hadrons.builder.modes import FinalState, Product, is_flavoured_meson
from hrgx.hadrons.builder.multiplets import Multiplet
from hrgx.hadrons.states import NON_HADRONS, State, conjugate_state

IsospinState = tuple[Fraction, Fraction]  # isospin and its third component


def list_couplings(first: Fraction, second: Fraction) -> list[Fraction]:
    """Return the totals that the spins or isospins `first` and `second` can couple to."""
    return [abs(first - second) + step for step in range(int(2 * min(first, second)) + 1)]


def _multiply_factorials(*numbers: Fraction) -> int:
    return prod(factorial(int(number)) for number in numbers)


@cache
def _square_clebsch_gordan(j1: Fraction, m1: Fraction, j2: Fraction, m2: Fraction, j: Fraction) -> Fraction:
    """Return |<j1 m1 j2 m2 | j, m1 + m2>|^2 exactly, by Racah's formula."""
    m = m1 + m2
    if abs(m) > j:
        return Fraction(0)
    series = Fraction(0)
    for k in range(int(j1 + j2 - j) + 1):
        terms = (Fraction(k), j1 + j2 - j - k, j1 - m1 - k, j2 + m2 - k, j - j2 + m1 + k, j - j1 - m2 + k)
        if min(terms) >= 0:
            series += Fraction((-1) ** k, _multiply_factorials(*terms))
    triangle = Fraction(_multiply_factorials(j + j1 - j2, j - j1 + j2, j1 + j2 - j), factorial(int(j1 + j2 + j + 1)))
    return (2 * j + 1) * triangle * _multiply_factorials(j + m, j - m, j1 - m1, j1 + m1, j2 - m2, j2 + m2) * series**2


@cache
def compute_isospin_weight(daughters: tuple[IsospinState, ...], total: Fraction) -> Fraction:
    """Return the probability that `daughters` have isospin `total`: Clebsch-Gordan for two, statistical for more."""
    probabilities, m1 = {Fraction(0): Fraction(1)}, Fraction(0)
    for j2, m2 in daughters:
        coupled: dict[Fraction, Fraction] = defaultdict(Fraction)
        for j1, probability in probabilities.items():
            for j in list_couplings(j1, j2):
                coupled[j] += probability * _square_clebsch_gordan(j1, m1, j2, m2, j)
        probabilities, m1 = {j: probability for j, probability in coupled.items() if probability}, m1 + m2
    return probabilities.get(total, Fraction(0))


def _list_charge_states(product: Product, multiplets: dict[str, Multiplet]) -> list[State]:
    states = list(multiplets[product.name].members)
    if product.is_antiparticle:
        states = [conjugate_state(state) for state in states]
    elif is_flavoured_meson(product.name):
        states += [conjugate_state(state) for state in states]
    return [state for state in states if product.charges is None or state.Q in product.charges]


def compute_charge_fractions(
    parent: State, isospin: Fraction, final_state: FinalState, multiplets: dict[str, Multiplet]
) -> dict[tuple[str, ...], float]:
    """Return the fraction of each set of daughters that `final_state` allows. The fractions sum to 1 if there are any.

    Isospin determines the fractions; they are equal if the PDG specifies charges or a product is a photon or lepton.
    """
    non_hadrons = tuple(product.name for product in final_state if product.name in NON_HADRONS)
    hadrons = [product for product in final_state if product.name not in NON_HADRONS]
    use_isospin = not non_hadrons and all(product.charges is None for product in hadrons)
    hadronic_charge = parent.Q - sum(NON_HADRONS[name][1] for name in non_hadrons)
    weights: dict[tuple[str, ...], Fraction] = defaultdict(Fraction)
    for states in cartesian_product(*(_list_charge_states(product, multiplets) for product in hadrons)):
        B, Q, S, C = (sum(state.charges[index] for state in states) for index in range(4))
        if (parent.B, hadronic_charge, parent.C) != (B, Q, C) or (S != parent.S and parent.decay != "weak"):
            continue
        projections = (state.Q - Fraction(state.B + state.S + state.C, 2) for state in states)
        isospin_states = tuple(zip((multiplets[product.name].isospin for product in hadrons), projections, strict=True))
        names = tuple(state.name for state in sorted(states, key=lambda state: (-state.mass, -state.Q, state.name)))
        weights[names + non_hadrons] += compute_isospin_weight(isospin_states, isospin) if use_isospin else 1
    total = sum(weights.values())
    return {names: float(weight / total) for names, weight in weights.items() if weight}
