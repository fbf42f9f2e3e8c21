"""What is simulated: Pythia's settings for each process and seed."""

from dataclasses import dataclass

GOLDEN_RATIO, ROOT_TWO = (1 + 5**0.5) / 2, 2**0.5
LIGHT_LEPTONS, LEPTONS, QUARKS = "11 13", "11 13 15", "1 2 3 4 5"

PROCESSES = {
    "ttbar": ["Top:gg2ttbar = on", "Top:qqbar2ttbar = on"],
    "zprime": [
        "NewGaugeBoson:ffbar2gmZZprime = on",
        "Zprime:gmZmode = 3",  # no interference with the photon and the Z
        "32:onMode = off",
        "32:onIfAny = 6",
    ],
    "singletop": ["Top:qq2tq(t:W) = on"],
    "ww": ["WeakDoubleBoson:ffbar2WW = on"],
    "w": ["WeakSingleBoson:ffbar2W = on"],
    "wjets": [
        "WeakBosonAndParton:qqbar2Wg = on",
        "WeakBosonAndParton:qg2Wq = on",
        "SpaceShower:pTmaxMatch = 2",  # the shower makes every further jet, so leave it no limit
    ],
    "wprime": ["NewGaugeBoson:ffbar2Wprime = on", "34:onMode = off", "34:onIfAny = 11 13"],
}
WITH_TWO_WS = ("ttbar", "zprime", "ww")
RESONANCES = {"zprime": 32, "wprime": 34}
# What the first W decays to, and the second where there is one.
DECAYS = {
    "prompt": (LIGHT_LEPTONS, QUARKS),
    "natural": (LEPTONS, f"{LEPTONS} {QUARKS}"),
    "tau": ("15", QUARKS),
    "dilepton": (LEPTONS, LEPTONS),
    "prompt_pair": (LIGHT_LEPTONS, LIGHT_LEPTONS),
    "tau_pair": ("15", LIGHT_LEPTONS),
}


@dataclass(frozen=True)
class Sample:
    """Everything but the seed that decides what a file holds. Masses and momenta are in GeV.

    A range is covered in irrational steps, one a seed, so evenly wherever a run is stopped.
    """

    process: str
    decays: str
    events_per_seed: int
    top_mass: float
    top_mass_spread: float
    min_pt: tuple[float, float]
    resonance_mass: tuple[float, float]

    @property
    def leptons(self) -> int:
        """How many an event must have to be kept."""
        return 2 if self.decays.endswith("_pair") else 1

    def top_mass_of(self, seed: int) -> float:
        return self.top_mass + self.top_mass_spread * (2 * (seed * GOLDEN_RATIO % 1) - 1)

    def scale_of(self, seed: int) -> float:
        """The resonance's mass, or else the least pT of the hard scattering."""
        low, high = self.resonance_mass if self.process in RESONANCES else self.min_pt
        return low if low == high else low * (high / low) ** (seed * ROOT_TWO % 1)

    def label_of(self, seed: int) -> float:
        """What varies from seed to seed: the scale or, if there is none, the top mass."""
        return self.scale_of(seed) or self.top_mass_of(seed)

    def settings(self, seed: int) -> list[str]:
        """Of two Ws, the positive one decays first for even seeds."""
        first, second = DECAYS[self.decays]
        settings = [
            "Beams:eCM = 13000",
            *PROCESSES[self.process],
            f"6:m0 = {self.top_mass_of(seed):.3f}",
            "24:m0 = 80.38",
            "24:onMode = off",
        ]
        if self.process in WITH_TWO_WS:
            one, other = ("Neg", "Pos") if seed % 2 else ("Pos", "Neg")
            settings += [f"24:on{one}IfAny = {first}", f"24:on{other}IfAny = {second}"]
            if first in second:  # a channel keeps only its last setting
                settings.append(f"24:onIfAny = {first}")
        else:
            settings.append(f"24:onIfAny = {first}")
        if first == "15":
            settings += ["15:onMode = off", f"15:onIfAny = {LIGHT_LEPTONS}"]
        scale = self.scale_of(seed)
        if self.process in RESONANCES:
            # Without a lower limit, the low-mass tail would outnumber a heavy resonance's peak.
            mass = f"{RESONANCES[self.process]}:m0 = {scale:.2f}"
            return [*settings, mass, f"PhaseSpace:mHatMin = {0.7 * scale:.2f}"]
        return [*settings, f"PhaseSpace:pTHatMin = {scale:.2f}"]
