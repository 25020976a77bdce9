"""The whole study: python jobs/full_grid.py [CONFIG] [--set KEY=VALUE]. Default: the paper's."""

import sys
from pathlib import Path

from cube_ray.cli import main

PAPER = Path(__file__).parents[1] / "configs" / "paper.yaml"

if __name__ == "__main__":
    given = sys.argv[1:]
    default = [] if given and not given[0].startswith("-") else [str(PAPER)]
    sys.exit(main(["run", *default, *given]))
