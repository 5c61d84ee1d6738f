"""Finds the parts of a graph that a function in `.fg` describes."""
