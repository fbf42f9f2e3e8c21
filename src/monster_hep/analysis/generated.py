"""What was generated in coffea's NanoEvents: the neutrinos, the tops and their jets."""

from collections.abc import Mapping
from functools import partial

import awkward as ak

from monster_hep.analysis.nanoevents import Branches, compute, true_records
from monster_hep.analysis.tables import Columns, Fields
from monster_hep.analysis.truth import read_truth
from monster_hep.errors import InputError
from monster_hep.events.buffers import is_list
from monster_hep.events.results import indices
from monster_hep.io.layout import Layout, Table, load_layout
from monster_hep.io.plan import truth_tables, without_labels
from monster_hep.model.signature import DILEPTON, DIRECTION, LEPTON_JETS, Signature


def truth_neutrino(events: ak.Array, lepton: ak.Array | None = None) -> ak.Array:
    """The sum of the neutrinos of the W that gave the lepton: one, or three through a tau.

    Args:
        events: Simulated NanoAOD or Delphes events, or events with a ``GenNu`` collection.
        lepton: The reconstructed lepton, or None, of each event. It chooses between two Ws.

    Returns:
        pt, eta, phi and mass per event. None where no W gave the lepton or, without ``lepton``,
        where not exactly one W gives an electron or a muon.

    Examples:
        >>> import monster_hep as mh
        >>> truth_neutrino(mh.sample_events()).fields
        ['pt', 'eta', 'phi', 'mass']
    """
    layout, tables, arrays = _inputs(events, lepton, None, None)
    return compute(partial(_vectors, tables, layout.units, None, None), arrays)


def truth_leptonic_b(events: ak.Array, jets: ak.Array, lepton: ak.Array | None = None) -> ak.Array:
    """Which of ``jets`` comes from the b quark of the top that gave ``truth_neutrino``.

    Args:
        events: As for ``truth_neutrino``.
        jets: Any selection of each event's jets, with pt, eta and phi.
        lepton: As for ``truth_neutrino``.

    Returns:
        The index into ``jets`` of the jet nearest to the quark. None where no jet is within 0.4
        of it, or the event has no such top.

    Examples:
        >>> import monster_hep as mh
        >>> events = mh.sample_events()
        >>> b_jets = events.Jet[ak.singletons(truth_leptonic_b(events, events.Jet))]
        >>> set(ak.flatten(b_jets.origin).tolist())
        {1}
    """
    layout, tables, arrays = _inputs(events, lepton, jets, None)
    if tables.keys() == {"truth"}:
        raise InputError("events has neither a generator record nor Jet_origin to label jets with")
    return compute(partial(_leptonic_b, tables, layout.units), arrays)


def truth_tops(
    events: ak.Array,
    jets: ak.Array | None = None,
    lepton: ak.Array | None = None,
    *,
    dilepton: bool | None = None,
) -> ak.Array:
    """The true ttbar event, under the names that its reconstruction has.

    The tops are their last copies. A jet has a role if that quark alone lies within 0.4 of it.

    Args:
        events: Simulated NanoAOD or Delphes events, or events with ``GenNu`` and ``GenTop...``.
        jets: Any selection of each event's jets, for the indices. Left out, all of them.
        lepton: With one lepton, as for ``truth_neutrino``. Two are told apart by their Ws' signs.
        dilepton: Whether both Ws decay to leptons. Left out, they do if the events have
            ``GenAntiNu``, or if ``lepton`` holds a list for each event.

    Returns:
        Per event, None or the neutrinos, the tops, ``m_tt`` and each role's index, which is None
        for a quark without a jet.

    Examples:
        >>> import monster_hep as mh
        >>> truth = truth_tops(mh.sample_events())
        >>> print(f"{ak.mean(truth.hadronic_top.mass):.0f}", ak.min(truth.m_tt) > 250)
        173 True
    """
    if dilepton is None:
        in_lists = lepton is not None and is_list(lepton.layout.form.length_zero_array())
        dilepton = in_lists or "GenAntiNu" in events.fields
    signature, jets = DILEPTON if dilepton else LEPTON_JETS, events.Jet if jets is None else jets
    layout, tables, arrays = _inputs(events, None if dilepton else lepton, jets, signature)
    record = Branches(events).record
    return compute(partial(_vectors, tables, layout.units, signature, record), arrays)


def _inputs(
    events: ak.Array, lepton: ak.Array | None, jets: ak.Array | None, signature: Signature | None
) -> tuple[Layout, dict[str, Table], dict[str, ak.Array]]:
    branches = Branches(events)
    layout = load_layout("delphes" if branches.is_delphes else "nanoaod")
    tables = truth_tables(layout, "auto", branches.paths, signature)
    tables = without_labels(tables) if jets is None else tables
    arrays = branches.arrays([name for table in tables.values() for name in table.needs()])
    if lepton is not None:
        arrays |= {f"lepton.{name}": getattr(lepton, name) for name in ("eta", "phi")}
    if jets is not None:
        # Padding becomes a jet without momentum, so that an index counts the jets as passed.
        arrays |= {f"jets.{k}": ak.fill_none(getattr(jets, k), 0, axis=1) for k in DIRECTION}
    return layout, tables, arrays


def _truth(
    tables: Mapping[str, Table], units: float, signature: Signature | None, columns: Columns
) -> Fields:
    lengths = {name.partition(".")[0]: len(column) for name, column in columns.items()}
    for name in lengths.keys() & {"lepton", "jets"}:
        if lengths[name] != (events := next(iter(lengths.values()))):
            raise InputError(f"{name} has {lengths[name]} events, but events has {events}")
    lepton = None
    if "lepton" in lengths:
        lepton = {f"lepton_{k}": columns[f"lepton.{k}"].per_event() for k in ("eta", "phi")}
    truth = read_truth(tables, columns, units, lepton, signature, "jets" in lengths)
    if signature and (lacking := signature.lacking(truth.rows)):
        raise InputError(f"events has neither a generator record nor the branches of {lacking[0]}")
    if "jets" not in lengths:
        return truth.rows
    jets = {name: columns[f"jets.{name}"].values for name in DIRECTION}
    return truth.with_jets(jets, columns["jets.pt"])


def _vectors(
    tables: Mapping[str, Table],
    units: float,
    signature: Signature | None,
    record: str | None,
    columns: Columns,
) -> ak.Array:
    from coffea.nanoevents.methods import candidate

    records = true_records(_truth(tables, units, signature, columns), signature, record)
    return ak.Array(records, behavior=candidate.behavior if record else None)


def _leptonic_b(tables: Mapping[str, Table], units: float, columns: Columns) -> ak.Array:
    if "b_index" not in (truth := _truth(tables, units, None, columns)):
        raise InputError("the generator record is filtered, and has no b quarks to label jets with")
    return ak.Array(indices(truth["b_index"]))
