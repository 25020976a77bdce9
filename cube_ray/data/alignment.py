"""The channels and times that all of a data set's files will be cut to."""

import math
from collections.abc import Sequence

from cube_ray.data.recording import TIME_TOLERANCE, Axes, some
from cube_ray.data.things import PAPER_WINDOW
from cube_ray.errors import InputError, Problems


def shared_channels(
    files: Sequence[Axes], wanted: Sequence[str] | None, notes: list[str]
) -> tuple[str, ...]:
    if wanted:
        problems = Problems()
        # Files with the same channels have the same problem.
        for axes in {axes.channels: axes for axes in reversed(files)}.values():
            with problems.gather():
                axes.spell(wanted)
        problems.raise_any()
        channels = tuple(files[0].spell(wanted))
        if len(set(channels)) < len(channels):
            raise InputError("`channels` names a channel twice. Remove one.")
        return channels
    held = [{name.casefold() for name in axes.channels} for axes in files]
    every = {name.casefold(): name for axes in files for name in axes.channels}
    common = set.intersection(*held)
    lost = [name for folded, name in every.items() if folded not in common]
    if not every:
        raise InputError(f"{files[0].source} has no EEG or MEG channel. Set the channel types.")
    if len(lost) > len(common):
        fewest = min(files, key=lambda axes: len(axes.channels))
        lacking = [name for name in lost if name not in fewest.channels]
        raise InputError(
            f"The recordings share only {len(common)} of their {len(every)} channels: "
            f"{fewest.source} lacks {some(lacking)}. Rename the channels, or list `channels`."
        )
    if lost:
        notes.append(
            f"Channels left out, as some files lack them or mark them bad: {some(lost, 30)}."
        )
    return tuple(name for name in files[0].channels if name.casefold() in common)


def shared_times(
    files: Sequence[Axes], window: tuple[float, float] | None, is_things: bool, notes: list[str]
) -> tuple[float, ...]:
    """The times within `window`, both ends included."""
    first, sfreq = files[0], files[0].sfreq
    for axes in files:
        if not math.isclose(axes.sfreq, sfreq, rel_tol=1e-6):
            raise InputError(
                f"{first.source} is sampled at {sfreq:g} Hz, but {axes.source} at "
                f"{axes.sfreq:g} Hz. Resample them to one rate."
            )
    latest, earliest = max(files, key=lambda a: a.start), min(files, key=lambda a: a.end)
    start, end = latest.start, earliest.end
    if window is None and is_things:
        window = PAPER_WINDOW
    if window is None:
        if len({(round(axes.start * sfreq), axes.length) for axes in files}) > 1:
            notes.append(f"Epochs differ in extent; all were cut to {start:g} to {end:g} s.")
    else:
        # A second at 250 Hz ends at 0.996 s, and that is all of it.
        slack = (1 + TIME_TOLERANCE) / sfreq
        if window[0] < start - slack or window[1] > end + slack:
            short = latest if window[0] < start - slack else earliest
            if not (is_things and window == PAPER_WINDOW):
                raise InputError(
                    f"`window` is {window[0]:g} to {window[1]:g} s, but {short.source} covers "
                    f"{short.start:g} to {short.end:g} s. Choose a window within it, in seconds."
                )
            notes.append(
                f"These recordings cannot give the paper's window of 0 to 1 s; decoders use "
                f"{max(start, 0):g} to {min(end, 1):g} s."
            )
        start, end = max(start, window[0]), min(end, window[1])
    samples = range(
        math.ceil((start - first.start) * sfreq - TIME_TOLERANCE),
        math.floor((end - first.start) * sfreq + TIME_TOLERANCE) + 1,
    )
    if not samples:
        raise InputError(
            f"No sample lies in `window` and in both {latest.source} (from {latest.start:g} s) "
            f"and {earliest.source} (to {earliest.end:g} s). Widen the window or the epochs."
        )
    times = tuple(round(first.start + sample / sfreq, 9) + 0.0 for sample in samples)
    for axes in files:
        axes.samples(times, sfreq)
    return times
