"""Several processes follow one."""

import os

import pytest
import torch
import torch.distributed as dist
from torch.testing import assert_close

from cube_ray.config import Training
from cube_ray.config.recipe import Recipe, Target
from cube_ray.decoding.team import ALONE, Team
from cube_ray.decoding.training import Trainer
from tests.decoding.test_recipes import learned

# 49 samples: batches are shared unevenly, and the last leaves a member with no row.
SETTINGS = Training(epochs=5, learning_rate=1e-3, batch_size=24, dropout=0)


def train(team):
    data = learned("patch_mean", views=3, samples=49)[0]
    blueprint = data.blueprint(Recipe(Target(kind="patch_mean", width=16), training=SETTINGS))
    trainer = Trainer(data, SETTINGS, (0, 0), blueprint=blueprint, team=team)
    trainer.step(torch.arange(23))
    gradients = [each.grad.clone() for each in trainer.decoder.parameters()]
    return gradients, list(trainer.epochs()), trainer.prior.scores


def as_member(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/meeting", world_size=2, rank=rank)
    torch.save(train(Team.of_process_group()), folder / f"{rank}.pt")


@pytest.mark.slow
def test_two_members_have_the_gradients_and_losses_of_one(tmp_path):
    torch.multiprocessing.spawn(as_member, (tmp_path,), nprocs=2)
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))
    assert_close(first, second, atol=0, rtol=0)
    assert_close(first, train(ALONE), atol=1e-4, rtol=1e-4)
