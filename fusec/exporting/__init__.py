"""Turns a plan into a library that C programs can call."""
