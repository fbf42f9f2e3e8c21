"""Reconstruct neutrinos with uproot alone, and write a tree that lines up with the input."""

import awkward as ak
import click
import uproot

import monster_hep as mh

FOUR_VECTOR = ["pt", "eta", "phi", "mass"]


def collection(branches: ak.Array, name: str, fields: list[str]) -> ak.Array:
    return ak.zip({field: branches[f"{name}_{field}"] for field in fields})


def reconstruct(reco: mh.NeutrinoReconstructor, branches: ak.Array) -> dict[str, ak.Array]:
    leptons = ak.concatenate(
        [collection(branches, name, [*FOUR_VECTOR, "pdgId"]) for name in ("Electron", "Muon")],
        axis=1,
    )
    neutrino = reco(
        ak.mask(ak.firsts(leptons), ak.num(leptons) == 1),
        collection(branches, "Jet", FOUR_VECTOR),
        collection(branches, "MET", ["pt", "phi"]),
        btag=branches["Jet_btag"],
        event=branches["event"],
    )
    # A TTree cannot hold None, so a flag marks the rows that have a result.
    columns = {"event": branches["event"], "Neutrino_valid": ~ak.is_none(neutrino)}
    for field in [*FOUR_VECTOR, "dp68"]:
        columns[f"Neutrino_{field}"] = ak.fill_none(neutrino[field], 0)
    return columns


@click.command(help=__doc__)
@click.argument("output", default="neutrinos.root")
def main(output: str) -> None:
    reco = mh.NeutrinoReconstructor()
    wanted = ["event", "Electron_*", "Muon_*", "Jet_*", "MET_*"]
    with uproot.recreate(output) as file:
        file["fingerprint"] = reco.fingerprint
        for branches in uproot.iterate(
            {mh.sample_path(): "Events"}, filter_name=wanted, step_size=1000
        ):
            columns = reconstruct(reco, branches)
            if "Events" not in file:
                file.mktree("Events", {name: x.type.content for name, x in columns.items()})
            file["Events"].extend(columns)
        click.echo(f"Wrote {file['Events'].num_entries} rows to {output}")


if __name__ == "__main__":
    main()
