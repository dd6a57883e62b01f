import pytest

import hrgx


def test_data_set_with_a_selected_energy_joins_one_along_energy(independent_central):
    mesons, baryons = ["pi+", "pi-", "K+", "K-"], ["p", "pbar", "Lambda", "Xi-"]
    parts = [independent_central.sel(energy=39, species=mesons), independent_central.sel(energy=[39], species=baryons)]
    expected = independent_central.sel(energy=39, species=mesons + baryons).hrgx.fit()
    for datasets in (parts, parts[::-1]):
        assert hrgx.fit(datasets)["T"].sel(energy=39).item() == pytest.approx(expected["T"].item(), abs=0.01)
