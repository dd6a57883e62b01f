"""Time hadron lists, feed-down and species names: python tests/benchmarks/time_hadrons.py"""

import tempfile
import timeit

from hrgx import hadrons


def print_timing(label, function, repeat=7):
    print(f"{label:<36}{1e3 * min(timeit.repeat(function, number=1, repeat=repeat)):8.2f} ms")


def main():
    print_timing("open pdg2026, cold cache", hadrons.open_catalog, repeat=1)
    print_timing("open pdg2026, warm cache", hadrons.open_catalog)
    catalog = hadrons.open_catalog()
    text = hadrons.serialise_catalog(catalog)
    with tempfile.TemporaryDirectory() as output_directory:
        path = hadrons.write_fist_catalog(catalog, output_directory)
        print_timing("open pdg2026, Thermal-FIST format", lambda: hadrons.open_catalog(path))
    print_timing("feed_down_matrix", lambda: hadrons.feed_down_matrix(catalog, "weak"))
    print_timing("count_channel_products", lambda: hadrons.count_channel_products(catalog, "weak"))
    print_timing("get_species_weights", lambda: hadrons.get_species_weights(catalog, "K0S"))
    print_timing("check_catalog", lambda: hadrons.check_catalog(catalog))
    print_timing(f"serialise_catalog ({len(text) // 1000} kB)", lambda: hadrons.serialise_catalog(catalog))
    print_timing("deserialise_catalog", lambda: hadrons.deserialise_catalog(text))
    print_timing("parse_species with a catalog", lambda: hadrons.parse_species("(p + pbar)/2", catalog))


if __name__ == "__main__":
    main()
