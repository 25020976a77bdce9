"""What can be checked of the docs without running anything."""

import re
import shlex

import pytest

from cube_ray.cli import app
from cube_ray.config import load_study
from tests.docs.pages import PAGES, PROJECT, blocks

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def test_every_command_is_one_that_the_program_takes():
    code = "".join(block.code for page in PAGES for block in blocks(page)).replace("\\\n", "")
    listed = re.findall(r"^\| `(cube-ray [^`]+)` \|", PAGES[0].read_text(), re.MULTILINE)
    commands = [*re.findall(r"(?:^|uv run )(cube-ray .*)", code, re.MULTILINE), *listed]
    assert len(commands) > 20
    for command in commands:
        app.parse_args(shlex.split(command, comments=True)[1:], exit_on_error=False)


def test_every_config_loads(tmp_path):
    configs = [block.code for page in PAGES for block in blocks(page) if block.language == "yaml"]
    configs += [file.read_text() for file in PROJECT.glob("configs/*.yaml")]
    assert len(configs) > 10
    for config in configs:
        (tmp_path / "example.yaml").write_text(config)
        assert load_study(tmp_path / "example.yaml").datasets


@each_page
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
