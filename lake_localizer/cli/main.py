"""The commands. Each imports what it needs when it runs, so that `--help` and a wrong path answer at once."""

import os
import sys

import typer

from lake_localizer.cli import demo, localizing, monitoring, simulating, studying, surveying, training
from lake_localizer.core.errors import UserError, one_line

app = typer.Typer(
    help="Tell where a survey boat is on a lake from its camera alone.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    simulating.simulate,
    surveying.inspect,
    training.train,
    localizing.localize,
    localizing.evaluate,
    localizing.export,
    studying.study,
    monitoring.revisit,
    monitoring.changes,
):
    app.command()(command)


def main() -> None:
    # numpy's matrices are small here, and its idle threads would spin on the cores that ONNX Runtime needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="lake-localizer", standalone_mode=False))
    except (UserError, OSError) as error:
        print(f"error: {error if isinstance(error, UserError) else one_line(error)}", file=sys.stderr)
        sys.exit(1)
    except (KeyboardInterrupt, typer.Abort):
        sys.exit(130)
    except Exception as error:
        if not hasattr(error, "format_message"):  # Typer's usage errors have no public base class
            raise
        print(f"error: {error.format_message()} See --help.", file=sys.stderr)
        sys.exit(2)
