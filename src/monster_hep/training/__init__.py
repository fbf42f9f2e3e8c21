"""Fitting a network to simulated events."""
