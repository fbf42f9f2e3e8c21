"""The paper's studies and ours. Run ``python -m benchmarks.studies --help``."""

MET_RESOLUTION = 22.0
"""Of the simulated detector, in GeV per component."""
