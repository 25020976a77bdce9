"""What the user sees while work runs."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

SECONDS_WORTH_A_LINE = 2
SECONDS_BETWEEN_LINES = 30

# File names and other text of the user's are never read as markup.
console = Console(markup=False, highlight=False, emoji=False)


def say(text: str) -> None:
    console.print(text, soft_wrap=True)


@contextmanager
def progress(title: str, total: int, *, minor: bool = False) -> Iterator[Callable[[int], None]]:
    """Yields a function to count finished items with. A terminal gets a bar, a log gets lines.

    What is `minor` leaves no line unless it took a while.
    """
    columns = (TextColumn(title, markup=False), BarColumn(), MofNCompleteColumn())
    bar = Progress(
        *columns,
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        speed_estimate_period=3600,
        disable=not console.is_terminal,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = bar.add_task(title, total=total)
    started = printed = time.monotonic()
    done = 0
    first: tuple[float, int] | None = None  # the pace is taken from here: start-up says nothing

    def advance(count: int) -> None:
        nonlocal done, printed, first
        done += count
        bar.advance(task, count)
        now = time.monotonic()
        first = first or (now, done)
        if bar.disable and done < total and now - printed > SECONDS_BETWEEN_LINES:
            printed, span, gained = now, now - first[0], done - first[1]
            steady = gained and span > SECONDS_BETWEEN_LINES / 2
            left = f", {_clock(span / gained * (total - done))} left" if steady else ""
            say(f"{title}: {done}/{total}{left}")

    if not bar.disable:
        bar.start()
    try:
        yield advance
    finally:
        if not bar.disable:
            bar.stop()
    seconds = time.monotonic() - started
    if not minor or seconds > SECONDS_WORTH_A_LINE:
        say(f"{title}: {done}/{total} in {_clock(seconds)}")


def _clock(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))
