"""`situ check`: say whether a server is usable, and what would fix it."""

import json
from argparse import Namespace

from rich.console import Console

from situ_agent.background import run_sync
from situ_agent.cli.building import build_situ, say_if_embedded
from situ_agent.cli.checkup import check_model
from situ_agent.cli.output import printable


def run(options: Namespace) -> int:
    errors, situ = Console(stderr=True), build_situ(options)
    say_if_embedded(situ, errors)
    with errors.status("Checking"):
        findings = run_sync(check_model(situ.model, situ.timeout))
    if options.json:
        print(json.dumps([finding.model_dump() for finding in findings]))
    else:
        for each in findings:
            fix = f" Fix: {each.fix}" if each.fix else ""
            print(printable(f"{each.status:8}{each.check}: {each.detail}{fix}"))
    return int(any(finding.status == "failed" for finding in findings))
