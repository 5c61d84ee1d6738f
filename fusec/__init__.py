"""fusec: a tensor compiler."""
