"""A model's replies kept on disk, so that an experiment pays for each request once."""

import hashlib
import pickle
from dataclasses import replace
from pathlib import Path

from situ_agent import VisionModel
from situ_agent.models import Reply, Request


def with_cached_replies(model: VisionModel, folder: str | Path) -> VisionModel:
    """Use one folder for each model and precision. Timings taken through it mean nothing."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    complete = model.complete

    async def cached(request: Request) -> Reply:
        asked = sorted((name, value) for name, value in vars(replace(request, session="")).items() if value)
        file = Path(folder) / hashlib.sha256(repr(asked).encode()).hexdigest()
        if not file.exists():
            reply = await complete(request)
            file.with_suffix(".part").write_bytes(pickle.dumps(reply))
            file.with_suffix(".part").replace(file)
        return pickle.loads(file.read_bytes())

    model.complete = cached
    return model
