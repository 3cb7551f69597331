"""The settings that change an answer. A stored run resumes only under the same ones."""

import json
from typing import Any

from situ_agent.batch.fingerprint import code_fingerprint, is_users
from situ_agent.models.families import detect_family
from situ_agent.selection import default_calibration, selector_name
from situ_agent.situ import Situ

Settings = dict[str, Any]


def settings_of(situ: Situ, *, is_connected: bool) -> Settings:
    """As JSON data. Without a connection, what only the server knows is left out."""
    model = situ.model
    # An embedded model is not loaded for this, so its name has to tell its family.
    family = model.chosen_family or (detect_family(model.name) if model.is_embedded else model.family).name
    settings = {
        "model": model.name,
        "weights": model.root,
        "family": family,
        "exact": getattr(model, "exact", None),
        "preset": situ.preset.name,
        "paths": situ.preset.paths,
        "efforts": [repr(stage.effort) for stage in situ.preset.stages],
        "selector": selector_name(situ.selector),
        "custom_code": _custom_code(situ),
        "calibration": (situ.calibration or default_calibration(family)).model_dump(),
        "min_confidence": situ.min_confidence,
        "scouts": [type(scout).__name__ for scout in situ.scouts.wanted],
        "budget": situ.budget,
        "timeout": situ.timeout,
    }
    if not is_connected:
        unknown = ("family", "weights", *(() if situ.calibration else ("calibration",)))
        settings = {key: value for key, value in settings.items() if value != "" and key not in unknown}
    as_stored: Settings = json.loads(json.dumps(settings))
    return as_stored


def _custom_code(situ: Situ) -> dict[str, str]:
    """A fingerprint for each of the user's own actions, scouts and selector."""
    functions = {
        f"action {step.name} of {name}": step.function
        for name, path in situ.preset.all_paths.items()
        for step in path.steps
        if not step.is_built_in
    }
    others = {f"scout {type(scout).__name__}": type(scout) for scout in situ.scouts.wanted} | {
        "selector": situ.selector
    }
    users = functions | {name: code for name, code in others.items() if is_users(code)}
    return {name: code_fingerprint(code) for name, code in users.items()}


def _change(key: str, before: Any, now: Any) -> str:
    if isinstance(before, dict) and isinstance(now, dict):
        changed = (name for name in before | now if before.get(name) != now.get(name))
        return f"{key} changed in {', '.join(changed)}"
    return f"{key} was {before}, now {now}"


def differences(stored: Settings, now: Settings) -> str:
    """What has changed, in words. Empty if nothing has."""
    return "; ".join(
        _change(key, stored.get(key), value) for key, value in now.items() if stored.get(key) != value
    )
