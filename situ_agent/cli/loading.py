"""Loading libraries quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading_libraries() -> Iterator[None]:
    """Imports make many objects that live until the exit. The garbage collector need never scan them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
