"""The model that questions share: a transport, a family, and the limits on work in flight."""

import asyncio
import os
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from situ_agent.errors import InputError, ModelError
from situ_agent.models.admission import Admission
from situ_agent.models.families import FAMILIES, Family, detect_family, family_named
from situ_agent.models.sharing import SharedCalls
from situ_agent.replies.messages import Reply, Request

if TYPE_CHECKING:
    from langchain_openai import ChatOpenAI

DEFAULT_EMBEDDED_MODEL = "HuggingFaceTB/SmolVLM-500M-Instruct"
DEFAULT_MAX_IN_FLIGHT = 32


class VisionModel(ABC):
    """Build one with `connect`, `from_chat_model` or `embedded`. Nothing is contacted until first use.

    Its coroutines run on the background loop only.
    """

    default_timeout = 120.0
    """Seconds for a question that names no timeout."""
    is_embedded = False

    def __init__(
        self, name: str | None, family: str | Family | None, max_in_flight: int, max_questions: int
    ) -> None:
        if max_in_flight < 1:
            raise InputError("max_in_flight must be at least 1.")
        self.name = name or ""
        self.root = ""
        """The real model behind a server's alias, where the server says."""
        self.max_in_flight = max_in_flight
        self.chosen_family = None if family is None else family_named(family).name
        self.family = family_named(family or "unknown")
        """Final once `ready` returns, except that `max_pixels` falls when a server proves to take less."""
        self.slots = asyncio.Semaphore(max_in_flight)
        self.graphs = asyncio.Semaphore(max_in_flight * 3 // 2 + 1)
        """Enough running questions to fill the slots. The rest wait without a graph's many objects."""
        self.admission = Admission(max_questions)
        self.searches: SharedCalls[Reply] = SharedCalls(keep=4096)
        self._starts: SharedCalls[None] = SharedCalls(keep=1)

    @staticmethod
    def connect(
        base_url: str,
        model: str | None = None,
        *,
        api_key: str | None = None,
        family: str | Family | None = None,
        max_in_flight: int = DEFAULT_MAX_IN_FLIGHT,
    ) -> "VisionModel":
        """A model on vLLM or another OpenAI-compatible server, which is asked for its name if need be."""
        from situ_agent.models.served.model import ServedModel

        return ServedModel.at(
            base_url, model, api_key or os.environ.get("SITU_API_KEY"), family, max_in_flight
        )

    @staticmethod
    def from_chat_model(
        chat: "ChatOpenAI", *, family: str | Family | None = None, max_in_flight: int = DEFAULT_MAX_IN_FLIGHT
    ) -> "VisionModel":
        """A served model reached with the address, key and headers of your own `ChatOpenAI`."""
        from situ_agent.models.served.model import ServedModel

        return ServedModel.wrapping(chat, family, max_in_flight)

    @staticmethod
    def embedded(
        model: str | os.PathLike[str] = DEFAULT_EMBEDDED_MODEL,
        *,
        family: str | Family | None = None,
        device: str | None = None,
        exact: bool = False,
    ) -> "VisionModel":
        """A transformers model in this process, by hub name or folder. `exact` turns off lossy speed-ups."""
        from situ_agent.models.embedded.model import EmbeddedModel

        return EmbeddedModel(os.fspath(model), family, device, exact)

    @staticmethod
    def from_environment(
        base_url: str | None = None, model: str | None = None, family: str | None = None
    ) -> "VisionModel":
        """The server that the arguments or SITU_BASE_URL name, else the embedded model."""
        base_url = base_url or os.environ.get("SITU_BASE_URL")
        model = model or os.environ.get("SITU_MODEL") or None
        family = family or os.environ.get("SITU_FAMILY") or None
        if base_url:
            return VisionModel.connect(base_url, model, family=family)
        return VisionModel.embedded(model or DEFAULT_EMBEDDED_MODEL, family=family)

    async def ready(self) -> None:
        """Find or load the model, once. A failed attempt is made again by the next caller."""
        await self._starts.get("start", self._start)

    @abstractmethod
    async def _start(self) -> None:
        """Settle `name` and call `_recognise`."""

    @abstractmethod
    async def complete(self, request: Request) -> Reply:
        """Answer one request, for a caller that holds one of `slots`. Raises `ModelError`."""

    def _recognise(self, *names: str) -> None:
        """Take the family from the first of `names` that has one, unless the user chose it."""
        if not self.chosen_family:
            known = (family for family in map(detect_family, names) if family.pattern)
            self.family = next(known, FAMILIES["unknown"])


class Refit(ModelError):
    """The request is too long for the server. It may fit with a picture of at most `pixels`."""

    def __init__(self, message: str, pixels: int) -> None:
        super().__init__(message)
        self.pixels = pixels
