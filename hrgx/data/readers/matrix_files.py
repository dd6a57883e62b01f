"""Reader for a covariance matrix in a text, npy or netCDF file."""

from contextlib import suppress
from io import BytesIO, StringIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hrgx.data.netcdf import open_netcdf
from hrgx.data.readers.input_files import load_file
from hrgx.errors import InputError, format_list


def read_matrix(path: Path) -> Any:
    """Return an array for a file without labels, else a DataFrame or a DataArray."""
    if path.suffix.lower() in (".nc", ".nc4") and path.is_file():
        arrays = open_netcdf(path).data_vars
        if "covariance" not in arrays and len(arrays) != 1:
            raise InputError(f"{path} needs a variable named `covariance`, but has {format_list(arrays)}.")
        return arrays.get("covariance", next(iter(arrays.values())))
    file = load_file(path)
    try:
        if path.suffix.lower() == ".npy":
            return np.load(BytesIO(file.content))
        separator = next((mark for mark in "\t;," if mark in file.get_first_record()), r"\s+")
        options: dict[str, Any] = {"sep": separator, "comment": "#", "skipinitialspace": True}
        with suppress(ValueError):  # a matrix without labels
            if not (matrix := pd.read_csv(StringIO(file.text), header=None, dtype=float, **options)).iloc[0].hasnans:
                return matrix.to_numpy()
        frame = pd.read_csv(StringIO(file.text), **options)
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} cannot be read as a matrix: {error}") from None
    if "covariance" in frame:
        return frame
    if frame.shape[1] == len(frame) + 1:
        return frame.set_index(frame.columns[0])
    return frame.set_axis(frame.columns) if frame.index.equals(pd.RangeIndex(frame.shape[1])) else frame
