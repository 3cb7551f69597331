"""Names for users' pixel functions, so that a view that uses one stays plain JSON."""

import uuid
from collections.abc import Callable

from cachetools import LRUCache, cached
from PIL import Image

from situ_agent.imaging.locks import fork_safe_lock

Filter = Callable[[Image.Image], Image.Image]

_lock = fork_safe_lock()
_filters: LRUCache[str, Filter] = LRUCache(4096)


@cached(LRUCache(1024), lock=_lock)
def _unique_name(function: Filter) -> str:
    return f"{getattr(function, '__name__', 'filter')}-{uuid.uuid4().hex[:8]}"


def register_filter(function: Filter) -> str:
    name = _unique_name(function)
    with _lock:
        _filters[name] = function
    return name


def find_filter(name: str) -> Filter | None:
    """None for a view that another process made: a stored result is then shown unfiltered."""
    with _lock:
        return _filters.get(name)
