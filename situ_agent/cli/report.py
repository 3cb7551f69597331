"""`situ report`: print the tables of a stored run, with no model and no data set."""

from argparse import Namespace

from rich.console import Console

from situ_agent.cli.output import print_json, table
from situ_agent.errors import InputError
from situ_agent.evaluation import Summary, read_run, summarise
from situ_agent.evaluation.tables import tables_of


def run(options: Namespace) -> int:
    settings, records = read_run(options.run)
    if not records:
        raise InputError(f"{options.run} holds no results yet.")
    print_summary(summarise(records, settings), as_json=options.json)
    return 0


def print_summary(summary: Summary, *, as_json: bool) -> None:
    if as_json:
        print_json(summary)
    else:
        Console().print(*(table(*each) for each in tables_of(summary)))
