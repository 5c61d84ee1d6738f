"""The table of end-to-end cases, which every target runs."""

from tests.e2e.cases import (
    contractions,
    elementwise,
    faults,
    fusion,
    reductions,
    threads,
    views,
    windows,
)

CASES = [
    case
    for family in (elementwise, views, reductions, contractions, windows, faults, fusion, threads)
    for case in family.CASES
]
