import sys

from cube_ray.cli import main

sys.exit(main())
