"""Schedules and skeletons for CPUs: SIMD registers, caches and a few threads."""
