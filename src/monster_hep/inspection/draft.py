"""A first TOML layout for an unknown ntuple, from the look of its branch names."""

import json
import re
from collections.abc import Collection

_COLLECTIONS = {
    "electron": r"el|ele|electrons?",
    "muon": r"mu|muons?",
    "lepton": r"lep|leptons?",
    "jets": r"jets?",
    "met": r"met|missing_?et",
}
_QUANTITIES = {"mass": "m|mass", "energy": "e|energy", "charge": "q|charge"}
_POLAR, _CARTESIAN = ("pt", "eta", "phi"), ("px", "py", "pz")
_NO_BRANCH = "?"


def draft_layout(tree: str | None, branches: Collection[str]) -> str:
    """TOML text for the user to check. What only they can know is left as ``"?"``."""
    lines = [f"tree = {json.dumps(tree)}"] if tree else []
    lines.append(f'units = "{_NO_BRANCH}"  # "GeV" or "MeV"')
    ids = {
        role: _find(branches, pattern)
        for role, pattern in [
            ("run", "run_?(number)?"),
            ("lumi", "lumi(nosity)?_?(block)?"),
            ("event", "(event|evt)_?(number)?"),
        ]
    }
    tables = {"ids": {role: name for role, name in ids.items() if name != _NO_BRANCH}}
    tables |= {key: _guess(key, branches) for key in _COLLECTIONS}
    leptons = [key for key in ("electron", "muon") if _complete(tables[key])]
    leptons = ["lepton"] if _complete(tables["lepton"]) or not leptons else leptons
    for key in ["ids", *leptons, "jets", "met"]:
        if tables[key]:
            lines += ["", f"[{key}]"]
        lines += [f"{role} = {json.dumps(name)}" for role, name in tables[key].items()]
        if key == "lepton" and (flag := _find(branches, r"lep\w*is_?mu(on)?")) != _NO_BRANCH:
            lines.append(f"is_muon = {json.dumps(flag)}")
        if key == "jets":
            tags = [name for name in branches if re.search("(?i)jet.*b_?tag", name)]
            hint = json.dumps(tags[:8]) if tags else "a branch"
            lines.append(f'btag = "{_NO_BRANCH}"  # "BRANCH > THRESHOLD", from {hint}')
    return "\n".join(lines)


def _guess(key: str, branches: Collection[str]) -> dict[str, str]:
    def find(*roles: str) -> dict[str, str]:
        patterns = _QUANTITIES | ({"pt": "pt|et|met|"} if key == "met" else {})
        return {
            role: _find(branches, f"({_COLLECTIONS[key]})[_.]?({patterns.get(role, role)})")
            for role in roles
        }

    polar, cartesian = (("pt", "phi"), ("px", "py")) if key == "met" else (_POLAR, _CARTESIAN)
    found = find(*polar)
    if not _complete(found) and _complete(find(*cartesian)):
        found = find(*cartesian)
    if key == "met":
        return found
    size = [each for each in (find("mass"), find("energy")) if _complete(each)]
    if key == "jets":
        return found | (size[0] if size else find("mass"))
    return found | (size[0] if size else {}) | (find("charge") if _complete(find("charge")) else {})


def _find(branches: Collection[str], pattern: str) -> str:
    return next((name for name in branches if re.fullmatch(pattern, name, re.I)), _NO_BRANCH)


def _complete(table: dict[str, str]) -> bool:
    return _NO_BRANCH not in table.values()
