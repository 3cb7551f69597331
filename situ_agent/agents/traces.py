"""Shrinking the images in a parent graph's own traces."""

import base64
import re
import threading
from typing import Any

from cachetools import LRUCache, cached
from pydantic import BaseModel

from situ_agent.errors import SituError
from situ_agent.imaging import Photo, Renderer, data_url

_SIDE = 256
_SMALL_ENOUGH = 20_000
_BASE64 = re.compile(r"[A-Za-z0-9+/]{64}")


def shrink_images(value: Any) -> Any:
    """A copy with thumbnails for images: `Client(hide_inputs=shrink_images, hide_outputs=shrink_images)`."""
    match value:
        case BaseModel():
            return shrink_images(dict(value))
        case dict():
            return {key: shrink_images(item) for key, item in value.items()}
        case list() | tuple():
            return [shrink_images(item) for item in value]
        case str() if len(value) > _SMALL_ENOUGH and (value.startswith("data:") or _BASE64.match(value)):
            return _thumbnail(value) or value
    return value


# The same image recurs in every run of a thread.
@cached(LRUCache(64), key=lambda text: (len(text), hash(text)), lock=threading.Lock())
def _thumbnail(text: str) -> str | None:
    is_url = text.startswith("data:")
    try:
        photo = Photo.open(text if is_url else f"data:;base64,{text}")
        jpeg = Renderer(photo).thumbnail(photo.view, _SIDE)
    except SituError:
        return None
    return data_url(jpeg) if is_url else base64.b64encode(jpeg).decode()
