"""Runs compiled plans. It receives data only, and imports no part of the compiler."""
