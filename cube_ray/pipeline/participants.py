"""What a worker does with a participant's recordings."""

import numpy as np

from cube_ray.data.prepare import prepare
from cube_ray.pipeline.materials import Member


def store_participant(member: Member) -> None:
    signals = prepare(member.participant)
    arrays = {"train": _compact(signals.train), "test": _compact(signals.test)}
    if signals.spatial is not None:
        arrays["spatial"] = signals.spatial
    member.signals.write(
        arrays,
        input_channels=signals.input_channels,
        train_images=member.participant.train,
        test_images=member.participant.test,
    )


def _compact(signals: np.ndarray) -> np.ndarray:
    """Half the size where nothing is lost, as with single trials that came as float16."""
    with np.errstate(over="ignore"):
        lossless = all((row.astype(np.float16) == row).all() for row in signals)
    return signals.astype(np.float16) if lossless else signals
