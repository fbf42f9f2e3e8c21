# Our changes to Delphes's ATLAS card, read after it. A later block overrides an earlier one.

# Particle-flow jets of radius 0.4, as at the LHC.
module FastJetFinder FastJetFinder {
  set InputArray EFlowMerger/eflow
  set ParameterR 0.4
}

module JetFlavorAssociation JetFlavorAssociation {
  set DeltaR 0.4
}

# Two short truth lists stand in for the full particle record, which is fifty times the size.
module PdgCodeFilter TopsAndLeptons {
  set InputArray Delphes/allParticles
  set OutputArray particles
  set Invert true
  add PdgCode 6 -6 11 -11 12 -12 13 -13 14 -14 15 -15 16 -16 24 -24 34 -34
}

# Status 23 marks what leaves the hard process or a resonance's decay.
module PdgCodeFilter HardQuarks {
  set InputArray Delphes/allParticles
  set OutputArray particles
  set Invert true
  set RequireStatus true
  set Status 23
  add PdgCode 1 -1 2 -2 3 -3 4 -4 5 -5
}

module TreeWriter TreeWriter {
  set Branch {}
  add Branch UniqueObjectFinder/jets Jet Jet
  add Branch UniqueObjectFinder/electrons Electron Electron
  add Branch UniqueObjectFinder/muons Muon Muon
  add Branch MissingET/momentum MissingET MissingET
  add Branch TopsAndLeptons/particles Truth GenParticle
  add Branch HardQuarks/particles Quark GenParticle
}

# Fill the truth lists before writing, and skip the other jets, which are slow and not written.
set installed $ExecutionPath
set ExecutionPath {}
foreach name $installed {
  if {$name == "TreeWriter"} {add ExecutionPath TopsAndLeptons HardQuarks}
  if {$name != "GenJetFinder" && $name != "FatJetFinder"} {add ExecutionPath $name}
}
