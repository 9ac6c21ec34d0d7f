"""What the site's pages fill in from the code."""

from typer.main import get_command
from typer.testing import CliRunner

from dualwire.cli import app


def define_env(env):
    @env.macro
    def commands() -> str:
        """A section with each command's own help."""
        helps = {
            name: CliRunner().invoke(app, [name, "--help"], prog_name="dualwire").stdout
            for name in get_command(app).commands
        }
        return "\n\n".join(f"### {name}\n\n```text\n{text}```" for name, text in helps.items())
