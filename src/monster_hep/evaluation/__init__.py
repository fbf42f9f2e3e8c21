"""Validation of neutrino reconstructions against the truth: figures, plots and a report."""
