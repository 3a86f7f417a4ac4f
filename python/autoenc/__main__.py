"""The `autoenc` command."""

import signal
import sys

from ._native import command


def main() -> int:
    # The command handles Ctrl-C itself, and Python's handler would never get to run.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return command(["autoenc", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
