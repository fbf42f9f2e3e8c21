import awkward as ak
import numpy as np
import pytest
import vector
from plain_events import VECTOR, column, plain

import monster_hep as mh


@pytest.fixture(scope="module")
def pair():
    arguments = plain()
    lepton = vector.zip({f: ak.values_astype(arguments["lepton"][f], float) for f in VECTOR})
    return lepton, vector.zip(
        {f: ak.values_astype(arguments["met"][f], float) for f in ("pt", "phi")}
    )


def with_pz(neutrino, pz):
    return vector.zip({"px": neutrino.px, "py": neutrino.py, "pz": pz, "mass": 0 * pz})


@pytest.mark.parametrize("w_mass", [80.38, 91.0])
def test_both_real_roots_put_the_w_on_shell(pair, w_mass):
    lepton, met = pair
    result = mh.solve_w_mass(lepton, met, w_mass=w_mass)
    real = ~result.is_complex.to_numpy()
    assert 0.5 < real.mean() < 0.95
    for neutrino in (result, with_pz(result, result.pz_other)):
        np.testing.assert_allclose(column((lepton + neutrino).mass)[real], w_mass, rtol=1e-8)
    np.testing.assert_array_equal(column(result.pt), column(met.pt))


def test_roots_match_numpys(pair):
    lepton, met = (array[:200] for array in pair)
    smaller, nearest = (mh.solve_w_mass(lepton, met, root=root) for root in ("smaller", "nearest"))
    mu = (80.38**2 - lepton.mass**2) / 2 + lepton.px * met.px + lepton.py * met.py
    terms = (lepton.E**2 - lepton.pz**2, -2 * mu * lepton.pz, lepton.E**2 * met.pt**2 - mu**2)
    roots = np.array(
        [np.roots(row).astype(complex) for row in np.stack(list(map(column, terms)), 1)]
    )
    for result, origin in ((smaller, 0), (nearest, column(lepton.pz)[:, None])):
        chosen = np.take_along_axis(roots.real, abs(roots.real - origin).argmin(1)[:, None], 1)
        np.testing.assert_allclose(column(result.pz), chosen[:, 0], rtol=1e-7, atol=1e-7)
    assert smaller.is_complex.tolist() == (roots.imag[:, 0] != 0).tolist()


@pytest.mark.parametrize("rule", ["scale", "shift"])
def test_changed_met_is_on_shell_and_real_roots_are_left_alone(pair, rule):
    lepton, met = pair
    result, default = mh.solve_w_mass(*pair, complex_roots=rule), mh.solve_w_mass(*pair)
    np.testing.assert_allclose(column((lepton + result).mass), 80.38, rtol=1e-8)
    real = ~default.is_complex.to_numpy()
    assert result[real].tolist() == default[real].tolist()
    if rule == "scale":
        np.testing.assert_array_equal(column(result.phi), column(met.phi))


def test_the_shift_is_the_least_on_a_fine_scan(pair):
    lepton, met = (array[mh.solve_w_mass(*pair).is_complex.to_numpy()] for array in pair)
    result = mh.solve_w_mass(lepton, met, complex_roots="shift")
    angle = np.linspace(1e-3, 2 * np.pi - 1e-3, 20_000)[:, None]
    on_shell = 80.38**2 / (2 * column(lepton.pt) * (1 - np.cos(angle)))
    given = column(met.px) + 1j * column(met.py)
    least = abs(on_shell * np.exp(1j * (angle + column(lepton.phi))) - given).min(0)
    shift = abs(column(result.px) + 1j * column(result.py) - given)
    np.testing.assert_allclose(shift, least, atol=0.05)


def test_zero_met_is_on_shell(pair):
    lepton, met = pair
    result = mh.solve_w_mass(lepton, ak.zip({"px": 0 * met.pt, "py": 0 * met.pt}))
    np.testing.assert_allclose(column((lepton + result).mass), 80.38, rtol=1e-6)


def test_missing_and_bad_rows_are_none():
    one = {"pt": 40.0, "eta": 0.3, "phi": 1.0}
    lepton = ak.Array([one, None, one, one | {"eta": np.nan}, one])
    met = ak.Array([one, one, None, one, one | {"pt": -1.0}])
    assert ak.is_none(mh.solve_w_mass(lepton, met)).tolist() == [False, True, True, True, True]


@pytest.mark.parametrize("options", [{"root": "big"}, {"complex_roots": "x"}, {"w_mass": 80380}])
def test_bad_options(pair, options):
    with pytest.raises(mh.InputError, match=next(iter(options))):
        mh.solve_w_mass(*pair, **options)
