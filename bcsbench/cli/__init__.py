"""The command line. It parses, calls the API and prints; commands import what they need, so that help is instant."""

import sys

from bcsbench.cli.commands import app
from bcsbench.errors import InputError


def main() -> None:
    try:
        app(prog_name="bcsbench")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
