"""The `situ` command."""

from situ_agent.cli.arguments import parser
from situ_agent.cli.entry import main, run

__all__ = ["main", "parser", "run"]
