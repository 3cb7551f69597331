"""`situ serve`: an OpenAI-compatible endpoint, whose models are the presets."""

import os
import socket
import threading
from argparse import Namespace
from contextlib import suppress
from urllib.parse import urlsplit

from rich.console import Console

from situ_agent.background import run_sync
from situ_agent.cli.building import build_situ, say_if_embedded
from situ_agent.cli.output import say
from situ_agent.errors import InputError, SituError
from situ_agent.situ import Situ
from situ_agent.workflow import PRESETS


def run(options: Namespace) -> int:
    try:
        import uvicorn

        from situ_agent.serving.endpoint import create_app
        from situ_agent.serving.refusals import is_loopback
    except ModuleNotFoundError as error:
        raise InputError(
            f"situ serve needs {error.name}: install situ-agent with its [serve] extra."
        ) from None

    key, is_local = (
        (options.api_key or os.environ.get("SITU_SERVE_KEY", "")).strip(),
        is_loopback(options.host),
    )
    if not key and not is_local:
        raise InputError(f"Listening on {options.host} needs a key. Set SITU_SERVE_KEY.")
    behind = (options.base_url or os.environ.get("SITU_BASE_URL", "")).rpartition("://")[2]
    if (address := urlsplit(f"//{behind}")).netloc.endswith(f":{options.port}") and is_loopback(
        address.hostname
    ):
        raise InputError(
            "SITU_BASE_URL names this endpoint itself. Give the model's server, or another --port."
        )

    allowed = {"allow_folders": options.allow_folder, "allow_hosts": options.allow_host}
    first, errors = build_situ(options, **allowed), Console(stderr=True)
    first.model.max_waiting = options.max_waiting
    others = (name for name in PRESETS if name != options.preset)
    models = {options.preset: first} | {
        name: build_situ(options, model=first.model, preset=name, paths=None, selector=None, **allowed)
        for name in others
    }
    say_if_embedded(first, errors)
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    with socket.create_server((options.host, options.port), family=family, backlog=2048) as listening:
        say(errors, f"Listening on port {options.port} of {options.host}, under /v1.")
        threading.Thread(target=_load, args=(first,), daemon=True).start()
        app = create_app(models, key=key, is_local=is_local)
        uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=10)).run(
            [listening]
        )
    return 0


def _load(situ: Situ) -> None:
    # The first request meets the same failure, and can report it.
    with suppress(SituError):
        run_sync(situ.pipeline.load())
