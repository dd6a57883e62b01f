"""The hadron resonance gas on NumPy arrays. Energies are in MeV and lengths in fm."""
