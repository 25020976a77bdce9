import torch

from cube_ray.vision.kernels import compiled_if


def test_compiled_code_runs_without_a_compiler(monkeypatch, caplog, tmp_path):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("torch._inductor.config.cpp.cxx", ("no-such-compiler",))
    x = torch.rand(5)
    assert torch.equal(compiled_if(True, lambda x: x.sin() + 1)(x), x.sin() + 1)
    assert "Cannot compile" in caplog.text
