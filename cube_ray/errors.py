"""The ways in which a command fails."""

from collections.abc import Iterator
from contextlib import contextmanager

MOST_PROBLEMS_SHOWN = 30


class InputError(Exception):
    """The user's files or settings are wrong. Each problem names the culprit and the remedy."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return self.problems[0]
        lines = [f"{len(self.problems)} problems:"]
        lines += [f"- {problem}" for problem in self.problems[:MOST_PROBLEMS_SHOWN]]
        if len(self.problems) > MOST_PROBLEMS_SHOWN:
            lines.append(f"- and {len(self.problems) - MOST_PROBLEMS_SHOWN} more")
        return "\n".join(lines)


class WorkFailed(Exception):
    """The input was sound, but some of the work did not finish."""


class StorageFailed(Exception):
    """S3 stayed away, or a disk is full.

    Not an OSError, which readers take to mean that something is wrong with the file.
    """


class Problems:
    """Gathers input errors, so that the user hears of all of them at once."""

    def __init__(self) -> None:
        self._found: list[str] = []

    def add(self, *problems: str) -> None:
        self._found += problems

    @contextmanager
    def gather(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.add(*error.problems)

    def raise_any(self) -> None:
        if self._found:
            raise InputError(*dict.fromkeys(self._found))
