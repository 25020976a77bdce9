import shutil

import pytest

from cube_ray.config.recipe import Network, Recipe
from cube_ray.decoding.contract import check_network
from cube_ray.decoding.networks import SignalShape
from cube_ray.decoding.own_code import find_code
from cube_ray.errors import InputError

FILES = {
    "lab_nets/wide.py": "from .parts import GAIN\nimport lab_sizes\nVALUE = GAIN * lab_sizes.N\n",
    "lab_nets/parts.py": "GAIN = 2\n",
    "lab_sizes.py": "N = 3\n",
    "notes.py": "this is not Python",
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "code/lab_nets").mkdir(parents=True)
    for name, source in FILES.items():
        (tmp_path / "code" / name).write_text(source)
    return tmp_path / "code"


@pytest.mark.parametrize(
    ("edited", "value"), [("lab_nets/parts.py", 15), ("lab_sizes.py", 10), ("notes.py", 6)]
)
def test_the_digest_and_the_import_follow_what_the_module_uses(folder, edited, value):
    before = find_code("lab_nets.wide:VALUE", str(folder))
    assert before.load("lab_nets.wide:VALUE") == 6
    (folder / edited).write_text("GAIN = N = 5\n")
    after = find_code("lab_nets.wide:VALUE", str(folder))
    assert (after.digest == before.digest) == (value == 6)
    assert after.load("lab_nets.wide:VALUE") == value


def test_code_is_known_by_its_content_and_loads_without_its_files(folder, tmp_path):
    code = find_code("lab_nets.wide:VALUE", str(folder))
    shutil.move(folder, tmp_path / "moved")
    assert code.load("lab_nets.wide:VALUE") == 6
    assert find_code("lab_nets.wide:VALUE", str(tmp_path / "moved")).digest == code.digest


def test_an_installed_package_is_hashed_and_not_sent():
    code = find_code("segment_anything.modeling:Sam", None)
    assert not code.sources
    assert code.load("segment_anything.modeling:Sam").__name__ == "Sam"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("Other = 1", "has no attribute 'Net'"),
        ("def Net(**sizes): ...", "not a subclass"),
        ("from torch.nn import Linear as Net", "n_chans"),
        ("from torch.nn import Identity as Net", r"it gave \[3, 4, 5\]"),
        ("class Net(", "line 1"),
        (None, "no Python module `broken`"),
    ],
)
def test_a_network_that_breaks_the_contract_is_named(tmp_path, source, message):
    if source:
        (tmp_path / "broken.py").write_text(source)
    recipe = Recipe(network=Network(kind="broken:Net"))
    with pytest.raises(InputError, match=message):
        check_network(SignalShape(4, 5, 100), recipe, find_code("broken:Net", str(tmp_path)))
