"""A transformers model in this process. Importing this file does not import torch."""

import asyncio
import os
from typing import TYPE_CHECKING

from situ_agent.background import per_process
from situ_agent.errors import ModelError
from situ_agent.models.base import VisionModel
from situ_agent.models.embedded.forking import between_forks
from situ_agent.models.families import Family
from situ_agent.replies.messages import Reply, Request

if TYPE_CHECKING:
    from situ_agent.models.embedded.engine import Engine
    from situ_agent.models.embedded.worker import Worker


class EmbeddedModel(VisionModel):
    default_timeout = 600.0
    is_embedded = True

    def __init__(self, name: str, family: str | Family | None, device: str | None, exact: bool) -> None:
        # One question at a time: they share the processor, so two would each take twice as long.
        super().__init__(name, family, max_in_flight=64, max_questions=1)
        self._device, self.exact = device, exact
        self._engine: Engine | None = None
        self._loaded_by = 0
        """The id of the process that loaded the engine."""

    async def _start(self) -> None:
        await asyncio.to_thread(between_forks, self._load)
        if self._engine and self._engine.device.type != "cpu" and self._loaded_by != os.getpid():
            raise ModelError(
                f"A model on {self._engine.device} cannot be used after a fork. "
                "Ask nothing before the fork, or start workers with the 'spawn' method."
            )

    def _load(self) -> None:
        if self._engine:
            return
        try:
            from situ_agent.models.embedded.engine import Engine
        except ImportError as error:
            raise ModelError(
                f"The embedded model needs {error.name}: install situ-agent with its [local] extra, "
                "or set SITU_BASE_URL to a server."
            ) from None
        try:
            engine = Engine(self.name, self._device, self.exact)
        except (OSError, ValueError, ImportError, RuntimeError, AssertionError) as error:
            raise ModelError(
                f"Cannot load the model {self.name}: {' '.join(str(error).split())[:300]}"
            ) from None
        self._recognise(self.name, engine.architecture)
        self.family = engine.fitted(self.family)
        self._engine, self._loaded_by = engine, os.getpid()

    async def complete(self, request: Request) -> Reply:
        await self.ready()
        return await self._worker.complete(request)

    @per_process
    def _worker(self) -> "Worker":
        """A forked child shares its parent's weights, but not its thread or its queue."""
        from situ_agent.models.embedded.worker import Worker

        assert self._engine
        return Worker(self._engine)

    def __getstate__(self) -> dict[str, object]:
        """A pickled copy loads the weights again."""
        return vars(self) | {"_engine": None}
