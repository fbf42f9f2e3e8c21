#!/usr/bin/env bash
# Simulate the shipped models' samples into samples/. Arguments, such as --workers 8, are passed on.
set -euo pipefail
options=("$@")

sample() {  # name, events, events a seed, first seed, then the physics
  python "$(dirname "$0")/simulate.py" "samples/$1" --events "$2" --events-per-seed "$3" \
    --first-seed "$4" "${@:5}" "${options[@]}"
}

with_test() {  # and an eighth as many events, from other seeds
  sample "$1_train" "${@:2}"
  sample "$1_test" $(($2 / 8)) "$3" $(($4 + 900)) "${@:5}"
}

with_test ttbar 625000 10000 10000
with_test inclusive 204000 4000 30000 --decays natural
with_test masses 176000 2000 32000 --top-mass 180 --top-mass-spread 60
with_test inclusive_masses 112000 2000 36000 --decays natural --top-mass 205 --top-mass-spread 95
with_test zprime 31000 1000 37000 --process zprime --resonance-mass 600:4000
with_test singletop 24000 4000 38000 --process singletop
with_test ww 24000 4000 39000 --process ww --min-pt 30
with_test wjets 96000 4000 40000 --process wjets --min-pt 80
with_test wboosted 32000 1000 41000 --process wjets --min-pt 200:2500
with_test wprime 38400 800 42000 --process wprime --resonance-mass 150:5000

# What those hold too little of: hard events, and tops of every mass in every process.
spread=(--top-mass 205 --top-mass-spread 105)
sample lost_train 50000 1000 100000 --decays dilepton
sample lost_masses_train 50000 500 101000 --decays dilepton "${spread[@]}"
sample tau_train 25000 1000 102000 --decays tau
sample tau_masses_train 25000 500 103000 --decays tau "${spread[@]}"
sample zprime_masses_train 40000 500 104000 --process zprime --decays natural \
  --resonance-mass 700:4000 "${spread[@]}"
sample singletop_masses_train 40000 500 105000 --process singletop --decays natural "${spread[@]}"
sample more_ww_train 40000 2000 106000 --process ww --min-pt 30
sample w_train 40000 2000 107000 --process w --decays natural
sample wide_masses_train 50000 500 108000 --top-mass 215 --top-mass-spread 115
sample more_zprime_train 24000 500 110000 --process zprime --resonance-mass 500:4500

# Two leptons.
with_test pair_ttbar 330000 10000 50000 --decays prompt_pair
with_test pair_masses 74000 2000 52000 --decays prompt_pair --top-mass 180 --top-mass-spread 60
sample pair_tau_train 60000 2000 111000 --decays tau_pair
sample pair_wide_masses_train 40000 400 112000 --decays prompt_pair --top-mass 215 --top-mass-spread 115
sample pair_zprime_train 12000 400 113000 --process zprime --decays prompt_pair --resonance-mass 500:4000
