"""Measures the ways to run each kernel, and keeps the fastest."""
