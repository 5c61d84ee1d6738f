"""Runs StableHLO through PJRT, XLA's interface to devices."""
