from hrgx.hadrons import NUCLEI, get_antiparticle
from hrgx.hadrons.names import load_builtin_states, load_table_states


def test_builtin_states_have_expected_quantum_numbers():
    states = load_builtin_states()
    quantum_numbers = {name: (state.B, state.Q, state.S, state.strange_quarks) for name, state in states.items()}
    assert quantum_numbers["Xibar+"] == (-1, 1, 2, 2)
    assert (states["Ds-"].charges, states["J/psi"].charm_quarks) == ((0, -1, -1, -1), 2)
    assert quantum_numbers["phi"] == (0, 0, 0, 2)
    assert {name for name, state in states.items() if abs(state.B) > 1} > NUCLEI == set(load_table_states("nuclei"))


def test_get_antiparticle_returns_conjugate_name():
    assert [get_antiparticle(name) for name in ("K*0", "Sigma+", "pi-", "K0S")] == ["K*0bar", "Sigmabar-", "pi+", "K0S"]
