"""The package: its import cost, accessors and units."""

import pickle
import subprocess
import sys

import pint

import hrgx
from hrgx import accessors, units


def test_import_defers_slow_libraries():
    slow_imports = {"arviz", "emcee", "matplotlib", "numba", "SALib", "scipy.stats", "sklearn"}
    script = f"import sys, hrgx; print(sorted(set(sys.modules) & {slow_imports}))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_accessor_methods_are_the_public_functions():
    data = pickle.loads(pickle.dumps(hrgx.open_dataset("central").where(True)))
    for accessor, module in ((data.hrgx, hrgx), (data.hrgx.plot, hrgx.plots)):
        for name, member in vars(type(accessor)).items():
            if isinstance(member, accessors.AccessorMethod):
                assert getattr(accessor, name).func is getattr(module, name)
                assert getattr(accessor, name).args[0] is data
    assert pickle.loads(pickle.dumps(data)).calibrate.__doc__ == hrgx.calibrate.__doc__


def test_every_unit_parses():
    for entry in units.QUANTITIES.values():
        assert pint.Quantity(1.0, entry.units).magnitude == 1
