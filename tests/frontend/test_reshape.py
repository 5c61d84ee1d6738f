"""A -1 in a shape that no call with data could fill."""

import pytest

import fusec


def test_a_share_that_fits_only_empty_tensors_is_refused():
    source = fusec.parse("graph g(x: f32[b, 8]) { return reshape(x, [b, 3, -1]) }")
    with pytest.raises(fusec.FusecError, match=r"b \* 3 does not divide b \* 8"):
        fusec.compile(source)
