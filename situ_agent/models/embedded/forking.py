"""Keeps a fork from cutting torch's work in half, which could leave its locks held forever in the child."""

import os
import threading
from collections.abc import Callable
from typing import TypeVar

from situ_agent.errors import ModelError

T = TypeVar("T")
_PATIENCE_SECONDS = 30
"""How long a fork waits for the step in progress. Only a download or a very large picture takes longer."""


class _ForkGuard:
    def __init__(self) -> None:
        self._working = threading.Lock()
        self._forker = threading.local()
        self._was_cut = False

    def run(self, work: Callable[[], T]) -> T:
        """Run `work`. A fork waits for it to end.

        Raises:
            ModelError: This process was forked while such work ran.
        """
        if self._was_cut:
            raise ModelError(
                "This process was forked while the embedded model was busy, so it cannot use one. "
                "Fork while the model is idle, or start workers with the 'spawn' method."
            )
        with self._working:
            return work()

    def before_fork(self) -> None:
        self._forker.has_lock = self._working.acquire(timeout=_PATIENCE_SECONDS)

    def after_fork(self) -> None:
        if self._forker.has_lock:
            self._working.release()

    def after_fork_in_child(self) -> None:
        self._was_cut |= not self._forker.has_lock
        self._working = threading.Lock()


_guard = _ForkGuard()
between_forks = _guard.run
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_guard.before_fork,
        after_in_parent=_guard.after_fork,
        after_in_child=_guard.after_fork_in_child,
    )
