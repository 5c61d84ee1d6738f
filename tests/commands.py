"""Runs the command line in this process."""

from click.testing import CliRunner

from fusec.cli import main


def invoke(command, status=0):
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result
