"""The compile cache. See docs/cache.md.

A hit on a path imports no part of the compiler that needs xDSL, lark or onnx.
"""

from fusec.caching.plans import Outcome, compiled, is_on
from fusec.caching.subject import OnnxSubject, Subject

__all__ = ["OnnxSubject", "Outcome", "Subject", "compiled", "is_on"]
