"""Hypothesis runs that repeat exactly. For a long hunt, set the two variables below.

FUSEC_FUZZ_EXAMPLES  how many examples each test draws
FUSEC_FUZZ_SEED      which ones (default 0)
"""

import os

from hypothesis import HealthCheck, seed, settings


def seeded(examples):
    """Decorates a `@given` test, which draws this many examples by default."""
    configured = settings(
        max_examples=int(os.environ.get("FUSEC_FUZZ_EXAMPLES", examples)),
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    return lambda test: seed(int(os.environ.get("FUSEC_FUZZ_SEED", 0)))(configured(test))
