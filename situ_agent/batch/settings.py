"""The settings that change an answer. A stored run resumes only under the same ones."""

import json
from typing import Any

from situ_agent.selection import selector_name
from situ_agent.situ import Situ

Settings = dict[str, Any]


def settings_of(situ: Situ, *, is_connected: bool) -> Settings:
    """As JSON data. Without a connection, what only the server knows is left out."""
    model = situ.model
    settings = {
        "model": model.name,
        "weights": model.root,
        "family": model.chosen_family if model.is_embedded else model.family.name,
        "exact": getattr(model, "exact", None),
        "preset": situ.preset.name,
        "paths": situ.preset.paths,
        "efforts": [repr(stage.effort) for stage in situ.preset.stages],
        "selector": selector_name(situ.selector),
        "budget": situ.budget,
        "timeout": situ.timeout,
    }
    if not is_connected:
        settings = {key: value for key, value in settings.items() if value != "" and key != "family"}
    as_stored: Settings = json.loads(json.dumps(settings))
    return as_stored


def differences(stored: Settings, now: Settings) -> str:
    """What has changed, in words. Empty if nothing has."""
    return "; ".join(
        f"{key} changed" if isinstance(value, dict) else f"{key} was {stored.get(key)}, now {value}"
        for key, value in now.items()
        if stored.get(key) != value
    )
