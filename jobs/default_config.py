"""What the jobs share: each is a command of cube-ray whose config defaults to the paper's."""

import sys
from pathlib import Path
from typing import NoReturn

from cube_ray.cli import main

PAPER = Path(__file__).parents[1] / "configs" / "paper.yaml"


def run_command(command: str, *options: str) -> NoReturn:
    """The job's own arguments are [CONFIG] [--set KEY=VALUE]..."""
    given = sys.argv[1:]
    default = [] if given and not given[0].startswith("-") else [str(PAPER)]
    sys.exit(main([command, *default, *given, *options]))
