"""The command line in this process, which saves a test the seconds of importing torch."""

import contextlib
import io
import shlex
import sys
from dataclasses import dataclass
from unittest.mock import patch

from fclbench.cli import main


@dataclass
class Done:
    code: int
    out: str
    err: str


def fclbench(line):
    out, err = io.StringIO(), io.StringIO()
    with (
        patch.object(sys, "argv", ["fclbench", *shlex.split(line)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as exit:
            return Done(exit.code, out.getvalue(), err.getvalue())
    raise AssertionError("the command did not exit")
