"""Input size limits. Each is far above real use, and is checked before memory is allocated."""

from hrgx.errors import InputError

MAX_BYTES = 50_000_000  # one file, or the uncompressed total read from a directory, archive or workbook
MAX_FILES = 10_000
MAX_ROWS = 1_000_000
MAX_POINTS = 100_000  # in one HEPData table
MAX_YAML_NODES = 2_000_000
MAX_ALIASED_NODES = 200_000  # repeated by the aliases of one YAML file
MAX_COLUMNS = 1_000
MAX_CELL_LENGTH = 1_000  # characters in a parsed cell
MAX_SPECIES = 2_000
MAX_BINS = 1_000
MAX_CELLS = 5_000_000  # energies x bins x species
MAX_CORRELATED = 3_000  # bins x species, or observables x temperatures


def check_limit(location: str, count: int, limit: int, unit: str) -> None:
    """Raise InputError if `count` exceeds `limit`. `unit` is the plural noun for what is counted."""
    if count > limit:
        raise InputError(f"{location}: {count:,} {unit} exceed the limit of {limit:,}. Split the input or select less.")
