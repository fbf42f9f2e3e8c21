"""MET for other jet energies, in awkward arrays and in a file's branches."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import awkward as ak
import numpy as np

from monster_hep.analysis.nanoevents import compute
from monster_hep.analysis.tables import Columns, Fields, collection, first, single
from monster_hep.arrays import Column
from monster_hep.errors import InputError
from monster_hep.events.results import records
from monster_hep.events.vectors import TRANSVERSE, choose_fields
from monster_hep.io.layout import LEPTON_TABLES, Table
from monster_hep.model.signature import DIRECTION
from monster_hep.physics.kinematics import gev_per_unit
from monster_hep.physics.recoil import followed


def shift_met(met: Any, jets: Any, varied: Any, *, leptons: Any, units: str = "GeV") -> Any:
    """Return the MET that goes with other jet energies.

    It follows every jet above 15 GeV, at any eta, except one that is really a lepton: a jet with
    a lepton within 0.4 that has over half of its pT.

    Args:
        met: The nominal MET.
        jets: All the nominal jets, before any cuts or cleaning.
        varied: The same jets in the same order, varied.
        leptons: The event's leptons, cut or not: one array, or a list such as
            ``[events.Electron, events.Muon]``.
        units: "GeV" or "MeV".

    Returns:
        ``met``, with its momentum replaced and its other fields kept.

    Examples:
        >>> met = ak.Array([{"px": 10.0, "py": 0.0}])
        >>> jets = ak.Array([[{"pt": 100.0, "eta": 0.0, "phi": 0.0}]])
        >>> varied = ak.with_field(jets, jets.pt * 1.03, "pt")
        >>> print(f"{shift_met(met, jets, varied, leptons=[]).px[0]:.1f}")
        7.0
    """
    leptons = leptons if isinstance(leptons, list | tuple) else [leptons]
    given = {"met": met, "jets": jets, "varied": varied}
    given |= {f"lepton {number}": each for number, each in enumerate(leptons)}
    fields = {name: _fields(each, name) for name, each in given.items()}
    arrays = {f"{k}.{role}": given[k][x] for k in given for role, x in fields[k].items()}
    tables = {k: Table(branches={role: f"{k}.{role}" for role in fields[k]}) for k in given}
    shifted = compute(partial(_shifted, tables, gev_per_unit(units)), arrays)
    for role, field in fields["met"].items():
        met = ak.with_field(met, shifted[role], field)
    return met


def _fields(array: Any, name: str) -> dict[str, str]:
    if name == "met":
        return choose_fields(tuple(array.fields), TRANSVERSE, name)
    found = choose_fields(tuple(array.fields), DIRECTION, f"the argument {name}")
    return {role: field for role, field in found.items() if role not in ("mass", "energy")}


def _shifted(tables: Mapping[str, Table], units: float, columns: Columns) -> ak.Array:
    if len(lengths := {len(column) for column in columns.values()}) > 1:
        raise InputError(f"met, jets, varied and leptons differ in length: {sorted(lengths)}")
    first(tables["varied"], columns).beside(first(tables["jets"], columns))
    leptons = [table for name, table in tables.items() if name.startswith("lepton")]
    varied = collection(tables["varied"], columns, units)
    found = _followed(tables["met"], tables["jets"], leptons, columns, varied, units)
    return ak.Array(records({role: column.values for role, column in found.items()}))


def follow_jets(
    tables: Mapping[str, Table], units: float, nominal: Columns, varied: Columns
) -> Columns:
    """The branches of MET that go with the jets of ``varied``."""
    leptons = [tables[key] for key in LEPTON_TABLES if key in tables]
    jets = collection(tables["jets"], varied, units)
    found = _followed(tables["met"], tables["jets"], leptons, nominal, jets, units)
    return {name: replace(found[role], name=name) for role, name in tables["met"].branches.items()}


def _followed(
    met: Table, jets: Table, leptons: list[Table], columns: Columns, varied: Fields, units: float
) -> dict[str, Column]:
    own, *others = ((collection(x, columns, units), first(x, columns)) for x in (jets, *leptons))
    found = followed(single(met, columns, units), own, varied, others)
    found |= {"cos_phi": np.cos(found["phi"]), "sin_phi": np.sin(found["phi"])}
    return {
        role: Column(name, found[role] / (1 if role.endswith("phi") else units))
        for role, name in met.branches.items()
    }
