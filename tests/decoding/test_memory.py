import subprocess
import sys
from pathlib import Path

import pytest

TRAIN_ON_A_FILE = """
import sys
import numpy as np, psutil, torch
from benchmarks.measuring import peak_memory
from cube_ray.config import Training
from cube_ray.config.recipe import Recipe, Target
from cube_ray.decoding.features import Features
from cube_ray.decoding.training import Trainer
from cube_ray.decoding.training_set import TrainingSet

torch.set_num_threads(1)
grids = np.lib.format.open_memmap(sys.argv[1], "w+", np.float16, (16_540, 256, 1280))
grids[:128] = np.random.default_rng(0).standard_normal((128, 256, 1280), np.float32)
features = Features([[torch.from_numpy(grids)]], torch.device("cpu"))
data = TrainingSet(torch.randn(128, 4, 5), torch.arange(128), features, None)
recipe = Recipe(Target(kind="patch_grid", layer=11), training=Training(epochs=1))
trainer = Trainer(data, recipe.training, (0, 0), blueprint=data.blueprint(recipe))
before = psutil.Process().memory_info().rss
list(trainer.epochs())
print(peak_memory(psutil.Process()) - before)
"""


@pytest.mark.slow
def test_training_on_vit_h_grids_holds_neither_the_table_nor_a_batchs_activations(tmp_path):
    """The table is a sparse file of 11 GB. Held whole, this batch's activations take 1.2 GB."""
    command = [sys.executable, "-c", TRAIN_ON_A_FILE, tmp_path / "grids.npy"]
    assert int(subprocess.check_output(command, cwd=Path(__file__).parents[2])) < 0.7e9
