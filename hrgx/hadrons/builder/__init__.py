"""Generate the built-in hadron list from the PDG database: python -m hrgx.hadrons.builder FOLDER."""
