"""`situ calibrate`: fit the selector and confidence to stored runs."""

from argparse import Namespace
from pathlib import Path

from rich.console import Console

from situ_agent.batch import files
from situ_agent.cli.output import print_json, say, table
from situ_agent.errors import InputError
from situ_agent.evaluation import calibrate
from situ_agent.evaluation.tables import tables_of_fit
from situ_agent.selection import Calibration


def run(options: Namespace) -> int:
    errors, out = Console(stderr=True), Path(options.out)
    if out.exists():
        try:
            Calibration.read(out)
        except InputError:
            raise InputError(f"{out} exists and is not a calibration. Use another --out.") from None
    fit = calibrate(options.runs)
    out.parent.mkdir(parents=True, exist_ok=True)
    files.replace(out, fit.calibration.model_dump_json(indent=2).encode() + b"\n")
    if options.json:
        print_json(fit)
    else:
        Console().print(*(table(*each) for each in tables_of_fit(fit)))
    if fit.kept_selector:
        say(errors, "Only confidence was fitted: new weights for the selector would not choose better.")
    say(errors, f"Wrote {out}. Use it with --calibration, or Situ(calibration=...).")
    return 0
