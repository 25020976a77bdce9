import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from cube_ray.decoding.dropout import Dropout


@given(st.floats(0, 0.95), st.integers(0, 1000))
def test_values_are_dropped_independently_at_the_rate_and_the_mean_is_kept(rate, seed):
    torch.manual_seed(seed)
    x = torch.ones(401, 501, requires_grad=True)  # no multiple of four
    y = Dropout(rate)(x)
    dropped = (y == 0).flatten()[:-1].view(-1, 4).double()  # those that share a draw
    pairs = torch.full((4, 4), rate**2).fill_diagonal_(rate).double()
    assert_close(dropped.T @ dropped / len(dropped), pairs, atol=0.01, rtol=0)
    assert_close(y[y != 0].unique(), torch.tensor([1 / (1 - rate)]), atol=0, rtol=1e-3)
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)


def test_nothing_is_dropped_outside_training():
    x = torch.rand(100)
    assert torch.equal(Dropout(0.9).eval()(x), x)
