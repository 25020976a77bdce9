import os
import subprocess
import sys

import torch
import torch.nn.functional as F
from torch.testing import assert_close

from cube_ray.vision.fusion import fusible, fusing
from cube_ray.vision.kernels import gelu, times


def test_only_what_is_worthwhile_is_compiled():
    flag = fusible(lambda x: x + torch.compiler.is_compiling())
    with fusing(True):
        assert flag(torch.zeros(1)) == 1
        with fusing(False):
            assert flag(torch.zeros(1)) == 0
    assert flag(torch.zeros(1)) == 0


def test_without_a_compiler_code_runs_and_warns_once(tmp_path):
    script = """
import torch
from cube_ray.vision.fusion import fusible, fusing
with fusing(True):
    print(*(fusible(f)(torch.zeros(1)).item() for f in (lambda x: x.sin(), lambda x: x.cos())))
"""
    bare = os.environ | {"CXX": "no-such-compiler", "TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
    ran = subprocess.run([sys.executable, "-c", script], env=bare, capture_output=True, text=True)
    assert ran.stdout == "0.0 1.0\n"
    assert ran.stderr.count("runs uncompiled") == 1
    assert "Traceback" not in ran.stderr


def test_the_product_that_avx512_processors_take(monkeypatch):
    monkeypatch.setattr("cube_ray.vision.kernels._HAS_AVX512", True)
    a, b = torch.randn(128, 64), torch.randn(64, 2056)
    assert_close(times(a, b).view(4, 32, -1), (a @ b).view(4, 32, -1), atol=1e-4, rtol=0)


def test_compiled_gelu_is_exact_but_for_rounding(compiling):
    x = torch.cat([torch.linspace(-12, 12, 100_001), torch.tensor([-1e30, -1e4, 1e4, 1e30])])
    with compiling():
        found = fusible(gelu)(x)
    assert not torch.equal(found, F.gelu(x))  # it did take the other formula
    assert_close(found.double(), F.gelu(x.double()), atol=1e-6, rtol=2e-7)
