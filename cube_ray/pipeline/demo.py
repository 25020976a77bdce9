"""A small simulated study that runs through the real pipeline."""

from pathlib import Path

from cube_ray.data.simulation import simulate_recordings
from cube_ray.data.stimuli import draw_stimuli
from cube_ray.errors import InputError
from cube_ray.pipeline.progress import say

TRAINING_IMAGES, TEST_IMAGES, PARTICIPANTS = 80, 20, 3
HEADING = "# A SIMULATED study, written by `cube-ray demo`."
STUDY = f"""\
{HEADING} Copy it to start your own.
# Paths start at this file. What is left out takes the paper's value.
name: demo
store: store                      # or s3://bucket/prefix
datasets:
  simulated:                      # the names things-eeg2 and things-meg bring the paper's settings
    recordings: data/eeg
    images: data/images
    colours: data/colour_annotations
encoders: [RN50]
experiments: [objects, colour, time]
protocols: [intra, inter]
variants: [image, grey, colour]
seeds: [0]

# These trade fidelity for speed. Remove them for a real study.
segmentation: {{model: vit_b, points_per_side: 8, input_size: 256}}
training: {{epochs: 15, learning_rate: 1e-3, batch_size: 80}}
time: {{early_stride: 2}}
"""


def write_demo(folder: Path) -> Path:
    """Draw the stimuli and simulate the recordings, unless that was done before."""
    config, data = folder / "study.yaml", folder / "data"
    unfinished = folder / ".unfinished-demo"
    if config.is_file() and config.read_bytes().startswith(HEADING.encode()):
        return config
    if folder.exists() and not unfinished.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is in use, and not by a demo. Name a new or empty folder.")
    say(f"Drawing stimuli and simulating recordings in {data}")
    data.mkdir(parents=True, exist_ok=True)
    unfinished.touch()
    draw_stimuli(str(data.absolute()), TRAINING_IMAGES, TEST_IMAGES)
    images, recordings = (str((data / part).absolute()) for part in ("images", "eeg"))
    simulate_recordings(images, recordings, PARTICIPANTS, sfreq=100, duration=0.4, channels=17)
    config.write_text(STUDY)
    unfinished.unlink()
    return config
