"""Neutrino reconstruction for events with one lepton."""
