"""Runs each line of its input as a command, in a fork that need not import torch and Ray again."""

import json
import os
import shlex
import sys

import fclbench.backends.ray.executor
import fclbench.studies.sweep
import fclbench.studies.tuning.tune  # noqa: F401
from fclbench.cli import main

for request in sys.stdin:
    line, environment = json.loads(request)
    if not (child := os.fork()):
        for descriptor, name in enumerate(("out.log", "err.log"), 1):
            os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
        os.environ.update(environment)
        sys.argv[1:] = shlex.split(line)
        main()
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
