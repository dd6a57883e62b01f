"""The status codes of a point, their messages, and the supported temperature range."""

MIN_T, MAX_T = 5.0, 400.0  # MeV

OK, OUT_OF_RANGE, CONDENSED, NO_SOLUTION, NOT_CONVERGED, INACCURATE = range(6)
NOT_TABULATED = -1  # internal: the evaluator extends the Chebyshev table and retries the point

STATUS_NAMES = ("ok", "out_of_range", "bose_condensation", "no_solution", "not_converged", "inaccurate")

STATUS_MESSAGES = {
    OUT_OF_RANGE: (
        f"a parameter is out of range. All must be finite; T must be between {MIN_T:g} and {MAX_T:g} MeV; "
        f"T_kin between {MIN_T:g} MeV and T; the gammas, N_cc, R and R_c must be positive; k_piN, hard-core radii, "
        "a and b must be non-negative, and a > 0 requires b > 0"
    ),
    CONDENSED: (
        "the chemical potential of a boson, including T ln(gamma) for each of its quarks, is at or above its minimum "
        "mass (Bose condensation)"
    ),
    NO_SOLUTION: "the constraints have no solution without a Bose condensate or a mixture of two phases",
    NOT_CONVERGED: "the equations of the interaction or of the cooling have no solution with positive densities",
    INACCURATE: (
        "the result cannot be computed to a relative error of 1e-7. This occurs where a Fermi surface lies inside a "
        "broad resonance at very low T, where a density overflows, at a point where derivatives diverge, "
        "and in canonical ensembles that have very low T and small R_c or are nearly degenerate"
    ),
}
