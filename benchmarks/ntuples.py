"""Events named like NanoAOD, as the experiments' frameworks would have written them."""

from collections.abc import Iterator

import awkward as ak
import numpy as np

Branches = dict[str, ak.Array]
SHIFTS = {"up": 1, "down": -1}


def _met_after(columns: Branches, scale: ak.Array) -> Iterator[ak.Array]:
    """px and py of MET, with every jet scaled."""
    return (
        columns["MET_pt"] * side(columns["MET_phi"])
        - ak.sum((scale - 1) * columns["Jet_pt"] * side(columns["Jet_phi"]), axis=1)
        for side in (np.cos, np.sin)
    )


def shifts(columns: Branches) -> dict[tuple[str, str], Branches]:
    """Twenty variations, each as the NanoAOD branches that it changes."""
    found = {}
    for direction, sign in SHIFTS.items():
        pt, eta = columns["Jet_pt"], abs(columns["Jet_eta"])
        regions = {"Total": pt > 0, "Forward": eta > 2, "Hard": pt > 200, "Soft": pt < 30}
        regions |= {"Barrel": eta < 0.5, "Flavour": columns["Jet_btag"]}
        for name, region in regions.items():
            scale = 1 + sign * 0.04 * region
            px, py = _met_after(columns, scale)
            moved = ak.any(region, axis=1)
            found[f"jes{name}", direction] = {
                "Jet_pt": pt * scale,
                "Jet_mass": columns["Jet_mass"] * scale,
                "MET_pt": ak.where(moved, np.hypot(px, py), columns["MET_pt"]),
                "MET_phi": ak.where(moved, np.arctan2(py, px), columns["MET_phi"]),
            }
        for kind in ("Electron", "Muon"):
            found[f"scale{kind}", direction] = {
                f"{kind}_pt": columns[f"{kind}_pt"] * (1 + sign * 0.1)
            }
        found["unclustEn", direction] = {"MET_pt": abs(columns["MET_pt"] + sign * 3)}
        found["metAngle", direction] = {"MET_phi": columns["MET_phi"] + sign * 0.02}
    return {
        key: {name: ak.values_astype(x, np.float32) for name, x in changed.items()}
        for key, changed in found.items()
    }


def post_processed(columns: Branches) -> tuple[Branches, dict[str, Branches]]:
    """Return a file's branches, and by variation the same as a plain NanoAOD file's."""
    corrected = {"Jet_pt": "Jet_pt_nom", "Jet_mass": "Jet_mass_nom"}
    corrected |= {"MET_pt": "MET_T1_pt", "MET_phi": "MET_T1_phi"}
    stored = columns | {new: columns[name] for name, new in corrected.items()}
    stored |= {name: columns[name] * np.float32(0.8) for name in corrected}
    stored["Jet_btagSFUp"] = stored["genWeight_puUp"] = columns["Jet_pt"] * 0
    plain = {"nominal": columns}
    for (source, direction), changed in shifts(columns).items():
        plain[name := source + direction.capitalize()] = columns | changed
        for branch, values in changed.items():
            stored[f"{corrected.get(branch, branch).removesuffix('_nom')}_{name}"] = values
    return stored, plain


def _energy(columns: Branches, name: str) -> ak.Array:
    pt, eta, mass = (ak.values_astype(columns[f"{name}_{k}"], float) for k in ("pt", "eta", "mass"))
    return 1000 * np.hypot(pt * np.cosh(eta), mass)


def analysistop(columns: Branches) -> Branches:
    """The branches of a tree of AnalysisTop."""
    rng, length = np.random.default_rng(1), len(columns["event"])
    tree = {"eventNumber": columns["event"], "runNumber": columns["run"]}
    for own, name in (("el", "Electron"), ("mu", "Muon"), ("jet", "Jet")):
        tree |= {f"{own}_{k}": columns[f"{name}_{k}"] for k in ("eta", "phi")}
        tree |= {f"{own}_pt": columns[f"{name}_pt"] * 1000, f"{own}_e": _energy(columns, name)}
        tree |= {f"{own}_charge": columns[f"{name}_charge"] * 1.0} if own != "jet" else {}
    tree |= {"met_met": columns["MET_pt"] * 1000, "met_phi": columns["MET_phi"]}
    tree["jet_isbtagged_DL1r_77"] = ak.values_astype(columns["Jet_btag"], np.int8)
    weights = ("mc", "pileup", "leptonSF", "jvt", "bTagSF_DL1r_77", "bTagSF_DL1r_60", "pileup_UP")
    return tree | {f"weight_{name}": rng.uniform(0.5, 1.5, length) for name in weights}


def topcptoolkit(columns: Branches) -> Branches:
    """The branches of ``reco``: jets by rising pT, and objects that only their flags reject."""
    plain, tree = analysistop(columns), {}
    for name, values in plain.items():
        kind, _, field = name.partition("_")
        if kind in ("el", "mu", "jet"):
            decoy = {"pt": 9e4, "e": 2e5, "charge": 1, "isbtagged_DL1r_77": 1}.get(field, 0.7)
            decoy = ak.values_astype(
                ak.unflatten(np.full(len(values), decoy), 1), ak.ravel(values).layout.dtype
            )
            values = ak.concatenate([values[:, ::-1], decoy], axis=1)
        is_varied = field in ("pt", "e") or kind in ("met", "weight")
        tree[name + "_NOSYS" * is_varied] = ak.to_packed(values)
    for kind, flag in (("el", "tight"), ("mu", "tight"), ("jet", "baselineJvt")):
        passes = tree[f"{kind}_pt_NOSYS"] != 9e4
        tree[f"{kind}_select_{flag}_NOSYS"] = ak.values_astype(passes, np.int8)
    tree["el_select_loose_NOSYS"] = ak.ones_like(tree["el_select_tight_NOSYS"])
    renamed = {
        "jet_isbtagged_DL1r_77": "jet_GN2v01_FixedCutBEff_77_select",
        "weight_leptonSF_NOSYS": "weight_leptonSF_tight_NOSYS",
        "weight_jvt_NOSYS": "weight_jvt_effSF_NOSYS",
        "weight_bTagSF_DL1r_77_NOSYS": "weight_ftag_effSF_GN2v01_Continuous_NOSYS",
        "weight_bTagSF_DL1r_60_NOSYS": "weight_ftag_effSF_DL1dv01_Continuous_NOSYS",
        "weight_pileup_UP_NOSYS": "weight_pileup_PRW_DATASF__1up",
    }
    tree = {renamed.get(name, name): values for name, values in tree.items()}
    return tree | {"jet_GN2v01_Continuous_quantile": 4 * tree["jet_GN2v01_FixedCutBEff_77_select"]}


def _atlas_name(source: str, direction: str) -> str:
    return f"{source.upper()}__1{direction}"


def with_suffixes(columns: Branches) -> tuple[Branches, dict[str, Branches]]:
    """Return ``reco`` with twenty variations, and by variation the same with only ``_NOSYS``."""
    stored = topcptoolkit(columns)
    plain = {"nominal": dict(stored)}
    for key, changed in shifts(columns).items():
        varied = topcptoolkit(columns | changed)
        if "jes" in key[0]:  # a variation also changes which jets pass, and their weight
            flag = varied["jet_select_baselineJvt_NOSYS"] & (varied["jet_pt_NOSYS"] > 26e3)
            varied["jet_select_baselineJvt_NOSYS"] = ak.values_astype(flag, np.int8)
            varied["weight_jvt_effSF_NOSYS"] = varied["weight_jvt_effSF_NOSYS"] * 1.5
        plain[_atlas_name(*key)] = varied
        for name, values in varied.items():
            if not ak.array_equal(values, plain["nominal"][name]):
                stored[name.replace("NOSYS", _atlas_name(*key))] = values
    return stored, plain


def grouped(columns: Branches) -> Branches:
    """Lists that start alike and are equally long share a counter, as in NanoAOD."""
    groups, branches = {}, {}
    for name, values in columns.items():
        group, _, field = name.partition("_")
        first = next(iter(groups.get(group, {}).values()), values)
        if values.ndim > 1 and field and ak.array_equal(ak.num(first), ak.num(values)):
            groups.setdefault(group, {})[field] = values
        else:
            branches[name] = values
    return branches | {name: ak.zip(fields) for name, fields in groups.items()}
