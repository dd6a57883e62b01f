"""Build hrgx's hadron list from the installed PDG database."""

import argparse
import sys

from hrgx.hadrons.builder.build import TABLES, build_tables


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m hrgx.hadrons.builder", description=__doc__)
    parser.add_argument("output_directory", metavar="FOLDER", help="output directory for the species and decay tables")
    parser.add_argument("--table", choices=TABLES, default=TABLES[0], help="the main list (default) or an extension")
    parser.add_argument("--overwrite", action="store_true", help="replace existing tables")
    options = parser.parse_args()
    try:
        print(*build_tables(options.output_directory, options.table, overwrite=options.overwrite), sep="\n")
    except ModuleNotFoundError as error:
        sys.exit(f"The builder requires the {error.name} package: install hrgx with its [builder] extra.")
    except (OSError, ValueError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
