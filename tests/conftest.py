from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """Reference values and real tables that are kept beside the checkout, not in it."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the reference values and real tables are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def photographs():
    """Openly licensed photographs, at the size that SAM is given."""
    from skimage import data

    from cube_ray.vision.painting import to_canvas

    return {name: to_canvas(getattr(data, name)()) for name in ("coffee", "astronaut", "chelsea")}
