"""The table of end-to-end cases, which every target runs."""

from tests.e2e.cases import (
    contractions,
    elementwise,
    faults,
    fusion,
    integers,
    reductions,
    threads,
    views,
    windows,
)

CASES = [
    case
    for family in (
        elementwise,
        views,
        reductions,
        contractions,
        windows,
        faults,
        fusion,
        threads,
        integers,
    )
    for case in family.CASES
]
