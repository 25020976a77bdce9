"""The command that uses trained decoders."""

from pathlib import Path

from cube_ray.errors import InputError


def predict(
    *decoders: str,
    epochs: str,
    images: str | None = None,
    out: Path = Path("predictions.csv"),
    average: bool = True,
    top: int = 5,
    checkpoint: tuple[str, ...] = (),
    modules: str | None = None,
) -> None:
    """Apply trained decoders to new recordings: ranked images and colours, as CSV.

    Parameters
    ----------
    decoders
        One decoder's file, or those of a pair. A report's decoders.csv lists them.
    epochs
        An MNE `-epo.fif` file, or a file like the authors' `test.pt`.
    images
        A folder of candidate images. Without it, only colours are given.
    out
        The file to write. It must not exist yet.
    average
        Average each image's repetitions, as a study does.
    top
        How many images to list for each recording.
    checkpoint
        The study's local SAM or encoder weights, if they have moved. May be repeated.
    modules
        The folder of your own decoder's code, if it has moved.
    """
    if out.exists() or not out.parent.is_dir():
        raise InputError(f"--out {out}: name a new file in an existing folder.")
    from cube_ray.pipeline import predict
    from cube_ray.pipeline.progress import say

    table = predict.predict(
        decoders, epochs, images, average=average, top=top, checkpoints=checkpoint, modules=modules
    )
    table.to_csv(out, index=False)
    warning = " The decoders were trained on SIMULATED data." if table["simulated"].any() else ""
    say(f"Predictions for {len(table):,} recordings: {out}.{warning}")
