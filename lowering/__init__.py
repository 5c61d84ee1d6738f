"""Schedules, skeletons and emitters: from fused nests to machine code."""
