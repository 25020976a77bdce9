"""One planted signal decodes alike, whichever file and unit it comes in, through the store."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from cube_ray.config import Training
from cube_ray.decoding.inference import apply_decoder
from cube_ray.decoding.training import Trainer, TrainingSet
from cube_ray.pipeline.materials import Member
from cube_ray.pipeline.participants import store_participant
from cube_ray.store.layout import Store
from tests.data.builders import look, make_epochs, save, things_images, write_epochs

CHANNELS = ["O1", "Oz", "O2", "Pz"]
NAMES = [f"thing{number:03}_01b.jpg" for number in range(300)]
SPLITS = {"train": slice(200), "test": slice(200, None)}
_rng = np.random.default_rng(0)
EMBEDDINGS = F.normalize(torch.tensor(_rng.normal(size=(300, 16)), dtype=torch.float32))
SIGNALS = EMBEDDINGS.numpy() @ _rng.normal(size=(16, 40)) + _rng.normal(size=(300, 40)) / 2
SIGNALS = SIGNALS.reshape(300, 4, 10)


def as_release(root):
    for split, rows in SPLITS.items():
        fields = {
            "eeg": SIGNALS[rows, None].astype(np.float16),
            "img": np.array(NAMES[rows])[:, None],
        }
        axes = {"ch_names": CHANNELS, "times": np.arange(10) / 100}
        save(root / f"recordings/sub-01/{split}.pt", fields | axes)


def as_epochs(unit, kind):
    split = ["train"] * 200 + ["test"] * 100
    epochs = make_epochs(SIGNALS * unit, CHANNELS, kind, image=NAMES, split=split)
    return lambda root: write_epochs(root, "sub-01-epo.fif", epochs)


def top1(write, root):
    things_images(root, *([f"all/{name}" for name in NAMES[rows]] for rows in SPLITS.values()))
    write(root)
    (person,) = look(root).participants
    unit = Store(str(root / "store")).unit("participants", "one", {})
    store_participant(Member(person, unit, None, None, "", "", None))
    signals = unit.read()[0]
    train, test = (EMBEDDINGS[[NAMES.index(n) for n in of]] for of in (person.train, person.test))
    data = TrainingSet(torch.tensor(signals["train"]).float(), torch.arange(200), train[None], None)
    trainer = Trainer(data, Training(epochs=60, learning_rate=1e-2), (0, 0))
    list(trainer.epochs())
    similarity = apply_decoder(trainer.decoder, signals["test"], test)["similarity"]
    return (similarity.argmax(1) == np.arange(100)).mean()


@pytest.mark.parametrize(("unit", "kind"), [(1e-6, "eeg"), (1e-13, "mag")])
def test_volts_and_tesla_train_as_well_as_a_whitened_release(tmp_path, unit, kind):
    expected = top1(as_release, tmp_path / "release")
    assert expected > 0.7
    assert top1(as_epochs(unit, kind), tmp_path / "epochs") == pytest.approx(expected, abs=0.05)
