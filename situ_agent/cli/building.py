"""From the options that the commands share to a `Situ`."""

import os
from argparse import Namespace
from typing import Any

from rich.console import Console

from situ_agent.cli.loading import loading_libraries
from situ_agent.cli.output import say
from situ_agent.models import VisionModel
from situ_agent.selection import selector_named
from situ_agent.situ import Situ


@loading_libraries()
def build_situ(options: Namespace, **more: Any) -> Situ:
    """`more` goes to `Situ`, in place of what the options say."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    settings = {
        "preset": options.preset,
        "paths": options.paths,
        "selector": options.selector and selector_named(options.selector, getattr(options, "seed", 0)),
        "samples": options.samples,
        "timeout": options.timeout,
        "budget": options.budget,
        "min_confidence": options.min_confidence,
        "calibration": options.calibration,
        "scouts": options.scouts,
    }
    model = more.pop("model", None) or VisionModel.from_environment(
        options.base_url, options.model, options.family
    )
    return Situ(model, **{name: value for name, value in settings.items() if value is not None} | more)


def say_if_embedded(situ: Situ, console: Console) -> None:
    if situ.model.is_embedded:
        say(console, f"No server is set (SITU_BASE_URL), so the embedded model {situ.model.name} runs here.")
