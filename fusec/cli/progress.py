"""Shows on a terminal what a long compilation is doing."""

import sys
import time
from types import TracebackType
from typing import Self

from rich.console import Console, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from fusec.cli.console import printable

QUIET_SECONDS = 1.0
"""What ends sooner shows nothing."""


class Progress:
    """One line on standard error, which is erased at the end."""

    def __init__(self, title: str, *, is_shown: bool = True) -> None:
        self.activity = "reading"
        self._is_shown = is_shown and sys.stderr.isatty()  # rich would also go by FORCE_COLOR
        self._title, self._start, self._spinner = (
            printable(title),
            time.monotonic(),
            Spinner("line"),
        )
        self._live = Live(
            console=Console(stderr=True),
            get_renderable=self._line,
            refresh_per_second=5,
            transient=True,
            redirect_stdout=False,
        )

    def _line(self) -> RenderableType:
        if (seconds := time.monotonic() - self._start) < QUIET_SECONDS:
            return Text()
        self._spinner.update(text=Text(f"{self._title}: {self.activity} ({seconds:.0f} s)"))
        return self._spinner

    def __enter__(self) -> Self:
        if self._is_shown:
            self._live.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self._live.stop()
