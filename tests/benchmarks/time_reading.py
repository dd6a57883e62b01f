"""Time `open_dataset` on small and large inputs: python tests/benchmarks/time_reading.py"""

import json
import sys
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from hrgx.data import correlate, open_dataset

MAX_SECONDS = 2.0  # for a text table of 100,000 rows
SPECIES = ["pi+", "pi-", "K+", "K-", "p", "pbar", "Lambda", "Lambdabar", "Xi-", "Xibar+"]
BINS = [f"{low}-{low + 5}" for low in range(0, 100, 5)]


def build_table(energy_count):
    frame = pd.DataFrame(
        product(5.0 + np.arange(energy_count), BINS, SPECIES), columns=["energy", "centrality", "species"]
    )
    value = np.random.default_rng(1).lognormal(2, 1, len(frame))
    numbers = {"value": value.round(4), "stat": (0.01 * value).round(6), "sys": (0.08 * value).round(5)}
    return frame.assign(**numbers, feed_down="strong+em", reference="synthetic")


def build_hepdata_document(frame):
    errors = frame[["stat", "sys"]].to_dict("records")
    values = [
        {"value": value, "errors": [{"label": label, "symerror": size} for label, size in row.items()]}
        for value, row in zip(frame["value"].tolist(), errors, strict=True)
    ]
    axes = [
        {"header": {"name": name}, "values": [{"value": value} for value in frame[name].tolist()]}
        for name in ("energy", "centrality", "species")
    ]
    return {"independent_variables": axes, "dependent_variables": [{"header": {"name": "dN/dy"}, "values": values}]}


def report_duration(label, function):
    durations = []
    for _ in range(3):
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    print(f"{label:50}{min(durations):8.3f} s")
    return min(durations)


def main():
    large_table, medium_table = build_table(500), build_table(50)
    inline_error_table = large_table.assign(
        value=large_table["value"].astype(str) + " ± " + large_table["sys"].astype(str)
    )
    texts = {
        "plain.csv": large_table.to_csv(index=False),
        "decimal-commas.csv": large_table.to_csv(index=False, sep=";", decimal=","),
        "spaces.txt": large_table.to_csv(index=False, sep=" "),
        "plus-minus.csv": inline_error_table.drop(columns=["stat", "sys"]).to_csv(index=False),
    }
    star = open_dataset("star-auau")
    report_duration("built-in central", lambda: open_dataset("central"))
    report_duration("correlate star-auau", lambda: correlate(star))
    with tempfile.TemporaryDirectory() as directory_name:
        directory, max_duration = Path(directory_name), 0.0
        for file_name, text in texts.items():
            (directory / file_name).write_text(text, encoding="utf-8")
            duration = report_duration(f"100,000 rows, {file_name}", partial(open_dataset, directory / file_name))
            max_duration = max(max_duration, duration)
        medium_table.to_excel(directory / "book.xlsx", index=False)
        (directory / "table.json").write_text(json.dumps(build_hepdata_document(medium_table)))
        (directory / "table.yaml").write_text(
            yaml.dump(build_hepdata_document(medium_table), Dumper=getattr(yaml, "CDumper", yaml.Dumper))
        )
        for file_name in ("book.xlsx", "table.json", "table.yaml"):
            report_duration(f"10,000 rows, {file_name}", partial(open_dataset, directory / file_name))
    return int(max_duration > MAX_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
