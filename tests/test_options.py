"""The capabilities that a target, an architecture and a device add up to."""

from unittest.mock import Mock

import pytest

from fusec.caching.keys import plan_key
from fusec.options import Options
from fusec.runtime.gpu.device import Device, Limits

HOPPER = ("tma", "specialised", "simple")


def device(arch):
    return Mock(Device, limits=Limits(8, 1024, 1 << 16, 4096, 1 << 30, 1 << 30, 256, True, arch))


@pytest.mark.parametrize(
    ("options", "algorithms"),
    [
        (Options("cuda", "sm_90a"), HOPPER),
        (Options("cuda", "sm_90a", algorithm="simple"), HOPPER),
        (Options("cuda", "sm_80"), HOPPER[1:]),
        (Options("cuda", "sm_75"), ()),
        (Options("cuda", device=device("sm_90a")), HOPPER),
        (Options("opencl", device=device("sm_90a")), ("simple",)),
        (Options("opencl", device=device(None), algorithm="simple"), ()),
        (Options("opencl", "sm_90", device=device("sm_90a")), ()),
        (Options("opencl", "sm_90", precision="f16"), ()),
        (Options("opencl", "sm_90", algorithm="local_tiles"), ()),
        (Options("opencl", "sm_90", algorithm="tma"), ("simple",)),
        (Options("opencl", "sm_80", precision="tf32"), ("simple",)),
        (Options("opencl", "gfx90a", precision="tf32"), ()),
    ],
)
def test_tensor_cores_are_offered_only_where_the_code_can_have_them(options, algorithms):
    gpu = options.gpu
    assert gpu.matrix_algorithms == algorithms
    assert (gpu.algorithm, gpu.precision) == (options.algorithm, options.precision)


def test_the_algorithm_and_the_precision_are_in_a_plan_s_key():
    variants = ({}, {"algorithm": "simple"}, {"precision": "f16"}, {"precision": "tf32"})
    keys = {plan_key("source", None, None, Options("cuda", "sm_80", **each)) for each in variants}
    assert len(keys) == len(variants)
