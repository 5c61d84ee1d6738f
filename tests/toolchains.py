"""What a test does without a compiler or a driver that it needs."""

import os
import shutil

import pytest


def missing(reason):
    """CI installs them all and sets the variable, so that nothing goes untested unnoticed."""
    if os.environ.get("FUSEC_ALL_TOOLCHAINS"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def program(name, package):
    return shutil.which(name) or missing(f"{name} is not installed; apt install {package}")
