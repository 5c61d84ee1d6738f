"""Winograd's convolution, which trades most of the multiplies for a few additions."""
