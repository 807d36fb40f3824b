import os
import shutil

import pytest


@pytest.fixture(scope="session")
def program():
    """Find a program on PATH. Its absence skips a test, but fails it in CI."""

    def find(name):
        if path := shutil.which(name):
            return path
        end = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        return end(f"{name} is not on PATH")

    return find
