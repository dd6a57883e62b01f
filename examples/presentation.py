"""Helpers for the example scripts: argument parsing, figure output and Markdown tables."""

import argparse
from pathlib import Path


def build_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("output_directory", metavar="FOLDER", type=Path, nargs="?", default="figures", help="for plots")
    return parser


def save_figure(figure, output_directory, name):
    output_directory.mkdir(parents=True, exist_ok=True)
    figure.savefig(output_directory / f"{name}.png", dpi=130)


def print_table(title, rows, index_header=""):
    """Print `rows`, given as {row label: {column: text}}, as a Markdown table. Missing cells are empty."""
    columns = list(dict.fromkeys(column for cells in rows.values() for column in cells))
    print(f"\n{title}\n\n| {' | '.join([index_header, *columns])} |\n|{'---|' * (len(columns) + 1)}")
    for name, cells in rows.items():
        print(f"| {' | '.join([str(name), *(cells.get(column, '') for column in columns)])} |", flush=True)


def format_with_error(value, error, decimals):
    return f"{float(value):.{decimals}f} ± {float(error):.{decimals}f}"


def format_mean_and_sd(draws, decimals):
    return format_with_error(draws.mean(), draws.std(), decimals)


def format_chi2_ndf(result):
    return f"{float(result['chi2']):.1f}/{float(result['ndf']):.0f}"
