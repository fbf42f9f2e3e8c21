"""The classical ttbar methods against plain loops, exact events and another program."""

import subprocess
import sys
from itertools import combinations, permutations

import awkward as ak
import numpy as np
import pytest
import uproot
import vector
from coffea_jobs import open_events
from plain_events import column, distance, rows
from scipy.optimize import brentq, fsolve
from top_events import (
    ORIGINS,
    arguments_for,
    assert_same_event,
    half_width,
    indices,
    p4,
    true_event,
)

import monster_hep as mh

pytestmark = pytest.mark.filterwarnings("ignore:Missing cross-reference")
SOLVERS = {
    mh.solve_chi_square: "lepton_jets",
    mh.solve_pseudo_top: "lepton_jets",
    mh.solve_neutrino_weighting: "dilepton",
    mh.solve_analytic: "dilepton",
}
W_MASS, TOP_MASS = 80.38, 172.5


def obj(record):
    return vector.obj(pt=record["pt"], eta=record["eta"], phi=record["phi"], mass=record["mass"])


def massless(x, y, z):
    return vector.obj(px=x, py=y, pz=z, E=np.sqrt(x * x + y * y + z * z))


def each_event(arguments):
    """The lepton or leptons, MET, and by index each usable jet with its tag."""
    for lepton, jets, met, tags in zip(*(x.tolist() for x in arguments.values()), strict=True):
        leptons = (
            [obj(x) for x in sorted(lepton, key=lambda x: -x["charge"])]
            if isinstance(lepton, list)
            else [obj(lepton)]
        )
        usable = {
            index: (jet, tags[index])
            for index, jet in enumerate(map(obj, jets))
            if jet.pt > 25 and abs(jet.eta) < 2.5 and all(jet.deltaR(x) > 0.4 for x in leptons)
        }
        yield leptons, vector.obj(pt=met["pt"], phi=met["phi"]), usable


def roots(lepton, met):
    mu = (W_MASS**2 - lepton.mass**2) / 2 + lepton.px * met.px + lepton.py * met.py
    terms = [lepton.E**2 - lepton.pz**2, -2 * mu * lepton.pz, lepton.E**2 * met.pt**2 - mu**2]
    return [massless(met.px, met.py, z) for z in sorted(np.roots(terms).real, key=abs)]


def test_the_chi_square_is_the_least_of_a_plain_loop():
    peaks = {"hadronic_w": (82.7, 9.5), "hadronic_top_less_w": (90, 13.9)}
    peaks |= {"leptonic_top": (166.6, 17.3), "pt_balance": (-1.9, 47.2)}
    arguments = arguments_for("lepton_jets", 40)
    found = mh.solve_chi_square(**arguments, **peaks)
    for ours, ((lepton,), met, jets) in zip(found, each_event(arguments), strict=True):
        best, tags = (np.inf,), min(2, sum(tag for _, tag in jets.values()))
        for choice in permutations(jets, 4):
            (b_lep, one), (b_had, other), (q1, _), (q2, _) = map(jets.get, choice)
            for neutrino in roots(lepton, met) if one + other == tags and q1.pt > q2.pt else ():
                w, leptonic = q1 + q2, lepton + neutrino + b_lep
                top = w + b_had
                terms = (w.mass, top.mass - w.mass, leptonic.mass, top.pt - leptonic.pt)
                chi2 = sum(
                    ((x - a) / b) ** 2 for x, (a, b) in zip(terms, peaks.values(), strict=True)
                )
                best = min(best, (chi2, choice, (top + leptonic).mass, neutrino.pz))
        assert (ours is None) == (len(jets) < 4)
        if ours is not None:
            assert tuple(ours[name] for name in ORIGINS["lepton_jets"]) == best[1]
            assert (ours.chi2, ours.m_tt, ours.neutrino.pz) == pytest.approx(
                (best[0], *best[2:]), rel=2e-3, abs=0.02
            )
    assert ak.count(found.chi2) > 15


def test_the_pseudo_top_follows_its_rule():
    arguments = arguments_for("lepton_jets", 150)
    found = mh.solve_pseudo_top(**arguments)
    for ours, ((lepton,), met, jets) in zip(found, each_event(arguments), strict=True):
        bs = sorted((k for k, (_, tag) in jets.items() if tag), key=lambda k: -jets[k][0].pt)[:2]
        assert (ours is None) == (len(jets) < 4 or len(bs) < 2)
        if ours is not None:
            bs.sort(key=lambda k: jets[k][0].deltaR(lepton))
            pairs = combinations([k for k in jets if k not in bs], 2)
            pair = min(pairs, key=lambda x: abs((jets[x[0]][0] + jets[x[1]][0]).mass - W_MASS))
            assert [ours[name] for name in ORIGINS["lepton_jets"]] == [*bs, *pair]
            top = lepton + roots(lepton, met)[0] + jets[bs[0]][0]
            assert ours.leptonic_top.mass == pytest.approx(top.mass, rel=1e-3)
    assert ak.count(found.m_tt) > 20


def at_eta(lepton, b, eta):
    """By bracketing in phi: the W's mass fixes pT, and the top's is then one equation."""

    def neutrino(phi):
        unit = vector.arr({"pt": 1 + 0 * phi, "eta": eta + 0 * phi, "phi": phi, "mass": 0 * phi})
        return unit * ((W_MASS**2 - lepton.mass**2) / (2 * unit.dot(lepton)))

    def miss(phi):
        return (neutrino(np.atleast_1d(phi)) + lepton + b).mass - TOP_MASS

    grid = np.linspace(-np.pi, np.pi, 2001)
    crossings = np.flatnonzero(np.diff(np.sign(miss(grid))))
    return [
        neutrino(np.array([brentq(lambda x: miss(x)[0], *grid[i : i + 2], xtol=1e-6)]))[0]
        for i in crossings
    ]


def two_bs(jets):
    return sorted(jets, key=lambda k: (not jets[k][1], -jets[k][0].pt))[:2]


def test_the_weighting_is_the_best_of_a_plain_scan():
    arguments, etas = arguments_for("dilepton", 8), np.arange(-3, 3.1, 0.75)
    found = mh.solve_neutrino_weighting(**arguments, top_mass_offsets=[0], eta_max=3, eta_step=0.75)
    for ours, (leptons, met, jets) in zip(found, each_event(arguments), strict=True):
        best = (np.inf,)
        for pairing in permutations(two_bs(jets)) if len(jets) > 1 else ():
            sides = [
                [x for eta in etas for x in at_eta(lepton, jets[b][0], eta)]
                for lepton, b in zip(leptons, pairing, strict=True)
            ]
            for one, other in ((one, other) for one in sides[0] for other in sides[1]):
                miss = np.hypot(one.px + other.px - met.px, one.py + other.py - met.py)
                best = min(best, (miss, pairing, one.pz, other.pz))
        assert (ours is None) == np.isinf(best[0])
        if ours is not None:
            assert (ours.b_index, ours.bbar_index) == best[1]
            assert (ours.neutrino.pz, ours.antineutrino.pz) == pytest.approx(best[2:], abs=0.05)
            assert ours.weight == pytest.approx(np.exp(-0.5 * (best[0] / 20) ** 2), abs=1e-3)
    assert ak.count(found.weight) > 3


@pytest.fixture(scope="module")
def exact():
    """Events without a detector: two-body decays at the nominal masses."""
    generator, count = np.random.default_rng(3), 400

    def decay(parent, first, second):
        mass, direction = parent.mass, generator.normal(size=(3, count))
        size = np.sqrt((mass**2 - (first + second) ** 2) * (mass**2 - (first - second) ** 2)) / (
            2 * mass
        )
        x, y, z = direction * size / np.linalg.norm(direction, axis=0)
        sides = [
            {"px": s * x, "py": s * y, "pz": s * z, "E": np.hypot(size, m)}
            for s, m in ((1, first), (-1, second))
        ]
        return [vector.arr(side).boost_p4(parent) for side in sides]

    momentum = dict(
        zip(
            ("px", "py", "pz"), generator.normal(size=(3, count)) * [[30], [30], [200]], strict=True
        )
    )
    tops = decay(
        vector.arr(momentum | {"mass": generator.uniform(360, 700, count)}), TOP_MASS, TOP_MASS
    )
    ws, bs = zip(*(decay(top, W_MASS, 4.8) for top in tops), strict=True)
    leptons, neutrinos = zip(*(decay(w, 0.1, 0) for w in ws), strict=True)

    def listed(pair, **more):
        return ak.zip(
            {k: np.stack([getattr(x, k) for x in pair], 1) for k in ("pt", "eta", "phi", "mass")}
            | more
        )

    jets, met = listed(bs), neutrinos[0] + neutrinos[1]
    arguments = {"lepton": listed(leptons, charge=np.tile([1, -1], (count, 1))), "jets": jets}
    arguments |= {"met": ak.zip({"pt": met.pt, "phi": met.phi}), "btag": jets.pt > 0}
    clear = np.all([b.deltaR(x) > 0.4 for b in bs for x in leptons], 0) & ak.all(
        arguments["lepton"].pt > 2, axis=1
    )
    return rows(arguments, clear), listed(neutrinos)[clear], (tops[0] + tops[1]).mass[clear]


def test_the_analytic_solution_finds_exact_events(exact):
    arguments, neutrinos, m_tt = exact
    found = mh.solve_analytic(**arguments, smearings=0, jet_min_pt=0, jet_max_eta=10)
    assert ak.count(found.m_tt) >= 0.99 * len(found)
    paired = column(found.b_index) == 0
    assert (column(found.m_tt)[paired] < m_tt[paired] * 1.002).all()
    assert (distance(found.neutrino, neutrinos[:, 0])[paired] < 0.5).mean() > 0.5
    total = p4(found.neutrino) + p4(found.antineutrino)
    assert np.nanmax(abs(column(total.pt - arguments["met"].pt))) < 0.1
    for side, name in enumerate(("neutrino", "antineutrino")):
        mass = (p4(found[name]) + p4(arguments["lepton"][:, side])).mass
        assert np.nanmax(abs(column(mass) - W_MASS)) < 0.05


def test_no_numerical_solution_has_a_smaller_m_tt(exact):
    arguments = rows(exact[0], slice(12))
    found = mh.solve_analytic(**arguments, smearings=0, jet_min_pt=0, jet_max_eta=10)
    starts = np.random.default_rng(0).normal(size=(40, 4)) * [60, 60, 150, 150]
    for event, ours in enumerate(found):
        ells, bs = (
            np.array([[x.E, x.px, x.py, x.pz] for x in map(obj, group.tolist())])
            for group in (
                arguments["lepton"][event],
                arguments["jets"][event][[ours.b_index, ours.bbar_index]],
            )
        )
        met = arguments["met"][event]

        def masses(x, ells=ells, bs=bs, met=met):
            p = np.array(
                [x[:3], [met.pt * np.cos(met.phi) - x[0], met.pt * np.sin(met.phi) - x[1], x[3]]]
            )
            ws = np.column_stack((np.linalg.norm(p, axis=1), p)) + ells
            return np.sqrt(np.vstack((ws, ws + bs, (ws + bs).sum(0))) ** 2 @ [1, -1, -1, -1])

        def miss(x, masses=masses):
            return masses(x)[:4] - [W_MASS, W_MASS, TOP_MASS, TOP_MASS]

        ends = [fsolve(miss, start, full_output=True)[0] for start in starts]
        least = min(masses(x)[4] for x in ends if abs(miss(x)).max() < 1e-4)
        assert ours.m_tt == pytest.approx(least, rel=2e-3)


def test_a_fine_scan_explains_the_met_of_exact_events(exact):
    options = {"top_mass_offsets": [0], "eta_step": 0.02, "jet_min_pt": 0, "jet_max_eta": 10}
    found = mh.solve_neutrino_weighting(**rows(exact[0], slice(60)), **options)
    assert np.quantile(column(found.weight), 0.1) > 0.99


@pytest.mark.parametrize("solver", [mh.solve_neutrino_weighting, mh.solve_analytic])
def test_smearing_solves_more_events(solver):
    arguments, true = arguments_for("dilepton", 300), true_event("dilepton", 300)
    plain, smeared = (solver(**arguments, smearings=count) for count in (0, 10))
    assert ak.count(plain.m_tt) < ak.count(smeared.m_tt)
    assert half_width(column(smeared.m_tt / true.m_tt)) < 0.27


@pytest.mark.parametrize(("solver", "model"), SOLVERS.items())
def test_an_answer_depends_only_on_its_event(solver, model):
    arguments = arguments_for(model, 150)
    expected = solver(**arguments)
    assert set(expected.fields) - {"chi2", "weight"} <= {
        *mh.NeutrinoReconstructor(model)(**arguments).fields
    }
    assert_same_event(model, solver(**rows(arguments, slice(None, None, -3))), expected[::-3])
    shuffled = arguments | {name: arguments[name][:, ::-1] for name in ("jets", "btag")}
    shuffled["lepton"] = (
        arguments["lepton"][:, ::-1] if model == "dilepton" else arguments["lepton"]
    )
    last, found = ak.num(arguments["jets"]).to_numpy() - 1, indices(model, solver(**shuffled))
    assert (np.where(found < 0, -1, last - found) == indices(model, expected)).all()
    no_jets = arguments | {name: arguments[name][:, :0] for name in ("jets", "btag")}
    assert ak.count(solver(**no_jets).m_tt) == len(solver(**rows(arguments, slice(0)))) == 0
    lazy = mh.select_objects(open_events(mh.sample_path(model), mode="dask")[:150], model=model)
    assert_same_event(
        model, solver(lazy.lepton, lazy.jets, lazy.met, btag=lazy.btag).compute(), expected
    )


def test_bad_options_are_refused():
    arguments = arguments_for("dilepton", 3)
    with pytest.raises(mh.InputError, match="limit"):
        mh.solve_neutrino_weighting(**arguments, eta_step=0.02, smearings=100)
    with pytest.raises(mh.InputError, match="top_mass"):
        mh.solve_analytic(**arguments, top_mass=172_500)
    with pytest.raises(mh.InputError, match="hadronic_w"):
        mh.solve_chi_square(**arguments_for("lepton_jets", 3), hadronic_w=(80, 0))


def test_they_need_no_torch():
    program = """
import sys, awkward as ak, monster_hep as mh
names = {"lepton_jets": "chi_square pseudo_top", "dilepton": "neutrino_weighting analytic"}
for model, solvers in names.items():
    x = mh.select_objects(mh.sample_events(model)[:20], model=model)
    mh.NeutrinoReconstructor(model)(**x.arguments())
    for name in solvers.split():
        ttbar = getattr(mh, f"solve_{name}")(x.lepton, x.jets, x.met, btag=x.btag)
mh.spin_observables(ttbar, x.lepton)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


class TestAgainstAnotherProgram:
    """An ATLAS ntuple holds the solutions of a weighting and of a quartic, both with smearing."""

    @pytest.fixture
    def tree(self, public_dir):
        with uproot.open(public_dir / "analysistop_dilepton.root") as file:
            return file["nominal"].arrays(filter_name="d_*")

    @pytest.fixture
    def arguments(self, tree):
        leptons = {name: tree[f"d_lep_{name}"] for name in ("pt", "eta", "phi")}
        return {
            "lepton": ak.zip(leptons | {"charge": tree.d_lep_q}),
            "jets": ak.zip({name: tree[f"d_jet_{name}"] for name in ("pt", "eta", "phi", "e")}),
            "met": ak.zip({"pt": tree.d_met_met, "phi": tree.d_met_phi}),
            "btag": tree.d_jet_isbtagged_mv2c10_77 > 0,
        }

    def test_its_own_smeared_jets_give_its_neutrinos(self, tree, arguments):
        kept = (tree.d_NW_t_pt > 0) & (abs(tree.d_NW_t_m - tree.d_NW_tbar_m) < 0.01)
        tree, leptons = tree[kept], arguments["lepton"][kept]

        def stored(name):
            fields = {k: tree[f"d_NW_{name}_{k}"] for k in ("pt", "eta", "phi")}
            return p4(ak.zip(fields | ({"mass": tree[f"d_NW_{name}_m"]} if "t" in name else {})))

        bs = [
            (stored(top) - stored(nu) - p4(leptons[leptons.charge == charge][:, 0]))[:, None]
            for top, nu, charge in (("t", "nu", 1), ("tbar", "nubar", -1))
        ]
        jets, met = ak.concatenate(bs, axis=1), stored("nu") + stored("nubar")
        found = mh.solve_neutrino_weighting(leptons, jets, met, btag=jets.pt > 0, jet_min_pt=0)
        assert len(found) > 10
        for ours, theirs in (("neutrino", "nu"), ("antineutrino", "nubar"), ("top", "t")):
            assert ak.all(distance(found[ours], stored(theirs)) < 0.02 * stored(theirs).p)

    @pytest.mark.parametrize(
        ("solver", "options", "name", "share", "width"),
        [
            (mh.solve_neutrino_weighting, {}, "NW", 0.97, 0.1),
            (mh.solve_analytic, {}, "SO", 1, 0.1),
            (mh.solve_analytic, {"smearings": 0}, "SO", 0.7, 0.02),
        ],
    )
    def test_the_measured_events_give_its_m_tt(
        self, tree, arguments, solver, options, name, share, width
    ):
        ratio = column(solver(**arguments, **options).m_tt)[solved := tree[f"d_{name}_t_pt"] > 0]
        ratio /= tree[f"d_{name}_ttbar_m"][solved].to_numpy()
        assert np.isfinite(ratio).mean() >= share
        assert np.nanmedian(ratio) == pytest.approx(1, abs=0.02)
        assert half_width(ratio) < width
