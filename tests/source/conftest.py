import pytest


@pytest.fixture(scope="module", params=["opencl", "cuda", "hip"])
def platform(request):
    """Those that take any kernel as it is built by hand, with no legalisation."""
    return request.param
