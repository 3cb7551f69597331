"""Locks for state that the whole process shares."""

import os
import threading
from collections.abc import Callable


def fork_safe_lock() -> threading.Lock:
    """A lock for a module's state. `os.fork` waits for it, so a child finds that state whole and unlocked.

    Never take one such lock while holding another: the fork could wait for them in the other order.
    """
    lock = threading.Lock()
    if hasattr(os, "register_at_fork"):  # Windows has no fork.
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


def after_fork(reset: Callable[[], None]) -> None:
    """Call `reset` in each child process."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)
