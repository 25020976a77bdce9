import numpy as np
import pytest

from cube_ray.analysis import report


@pytest.fixture(scope="session")
def real_labels(shared):
    """The choices of the 133 people in A. Akbarinia's experiment, as `DatasetFacts` has them."""
    train, test = (
        np.load(shared / "data/colour_annotations" / name, allow_pickle=True).item()
        for name in ("train.npy", "test.npy")
    )
    return {"train_colours": np.array(list(train.values())), "test_colours": test}


@pytest.fixture
def without_figures(monkeypatch):
    """Drawing takes most of a report's time, and tests of numbers have no use for it."""
    monkeypatch.setattr(report, "figure_files", lambda figure: {f"figures/{figure.name}.svg": b""})
