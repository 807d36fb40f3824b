import pytest
from typer.main import get_command
from typer.testing import CliRunner

from fclbench.cli import app


def help_of(command):
    result = CliRunner().invoke(app, [command, "--help"])
    assert result.exit_code == 0
    return " ".join(result.output.split())


@pytest.mark.parametrize("command", get_command(app).commands)
def test_help_shows_no_escapes(command):
    assert "\\" not in help_of(command)


def test_help_tells_the_default_and_what_is_required():
    assert "or paper. [default: quick]" in help_of("run")
    assert "or `all`. [required]" in help_of("run")
