"""The command line. Commands import what they need as they run, so help and errors are quick."""

import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError

from cube_ray.cli.dashboard import dashboard
from cube_ray.cli.fetch import fetch
from cube_ray.cli.images import embed, segment
from cube_ray.cli.predict import predict
from cube_ray.cli.study import demo, plan, report, run
from cube_ray.cli.tune import tune
from cube_ray.errors import InputError, StorageFailed, WorkFailed

WORK_FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130

app = App(name="cube-ray", help="Decode objects and colours from EEG and MEG by the CUBE method.")
commands: list[Callable] = [
    demo,
    fetch,
    plan,
    run,
    tune,
    dashboard,
    report,
    predict,
    segment,
    embed,
]
for position, command in enumerate(commands):
    app.command(command, sort_key=position)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    try:
        command, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=True)
        command(*bound.args, **bound.kwargs)
    except CycloptsError:
        return BAD_INPUT
    except InputError as error:
        return _fail(f"Error: {error}", BAD_INPUT)
    except (WorkFailed, StorageFailed, OSError) as error:
        return _fail(f"Failed: {error}\nFinished work is kept.", WORK_FAILED)
    except KeyboardInterrupt:
        return _fail("Interrupted. Run the same command to go on.", INTERRUPTED)
    return 0


def _fail(message: str, status: int) -> int:
    print(message, file=sys.stderr)
    return status
