"""The command line. Each of ``MODULES`` adds its commands to ``app``, and imports heavy things when run."""

import io
import sys
from importlib import import_module

from airflow_vanir.core.errors import VanirError

# In the order of the help, which starts with what someone who has been paged needs.
MODULES = ("jobs", "steer", "export", "inspect", "predict", "imports", "emr", "demo", "cleanup")


def main(arguments: list[str] | None = None) -> None:
    from airflow_vanir.cli.app import app

    for module in MODULES:
        import_module(f"{__name__}.{module}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every terminal has "×"
    try:
        app(arguments, prog_name="vanir")
    except (VanirError, OSError) as error:
        sys.exit(f"Error: {error}")
