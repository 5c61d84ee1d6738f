"""What a kernel's status means."""

from collections.abc import Sequence

from fusec.errors import FusecError


def failure(messages: Sequence[str], status: int) -> FusecError:
    """Code reports 1 + the position of one of its plan's messages, unless the plan is faulty."""
    if 1 <= status <= len(messages):
        return FusecError(messages[status - 1])
    return FusecError(f"a kernel failed with the code {status}")
