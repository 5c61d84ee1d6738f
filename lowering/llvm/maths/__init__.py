"""Transcendental functions of f32 and f64, within 4 ULP, at any number of lanes."""
