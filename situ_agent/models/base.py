"""The model that questions share: a transport, a family, and the limits on work in flight."""

import asyncio
import os
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from situ_agent.background import per_process
from situ_agent.errors import InputError, ModelError
from situ_agent.models.admission import Admission
from situ_agent.models.families import FAMILIES, Family, detect_family, family_named
from situ_agent.models.sharing import SharedCalls
from situ_agent.replies.messages import Reply, Request

if TYPE_CHECKING:
    from langchain_core.runnables import Runnable

DEFAULT_EMBEDDED_MODEL = "HuggingFaceTB/SmolVLM-500M-Instruct"
DEFAULT_MAX_IN_FLIGHT = 32
DEFAULT_MAX_WAITING = 10_000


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
        self.max_in_flight, self.max_questions = max_in_flight, max_questions
        self.max_waiting = DEFAULT_MAX_WAITING
        self.chosen_family = None if family is None else family_named(family).name
        self.family = family_named(family or "unknown")
        """Known once `ready` returns. It changes if a server takes less, or restarts with another model."""

    @per_process
    def slots(self) -> asyncio.Semaphore:
        """One for each request in flight."""
        return asyncio.Semaphore(self.max_in_flight)

    @per_process
    def admission(self) -> Admission:
        return Admission(self.max_questions, self.max_waiting)

    @per_process
    def searches(self) -> SharedCalls[Reply]:
        """Replies to locate and probe requests, which later questions about an image reuse."""
        return SharedCalls(keep=4096)

    @per_process
    def _starts(self) -> SharedCalls[None]:
        return SharedCalls(keep=1)

    def _with_queue_of(self, max_waiting: int) -> "VisionModel":
        if max_waiting < 0:
            raise InputError("max_waiting must be at least 0.")
        self.max_waiting = max_waiting
        return self

    @staticmethod
    def connect(
        base_url: str,
        model: str | None = None,
        *,
        api_key: str | None = None,
        family: str | Family | None = None,
        max_in_flight: int = DEFAULT_MAX_IN_FLIGHT,
        max_waiting: int = DEFAULT_MAX_WAITING,
    ) -> "VisionModel":
        """A model on vLLM or another OpenAI-compatible server.

        Args:
            base_url: Such as `http://localhost:8000/v1`.
            model: Its name on the server. Needed only if the server has several.
            api_key: By default, `SITU_API_KEY`. It appears in no state, trace, report or error.
            family: A family's name or a `Family`, where the model's name does not tell.
            max_in_flight: Requests at a time, for all questions together.
            max_waiting: Questions that may wait for their turn. One more raises `Overloaded`.

        Raises:
            SituError: The address or a setting cannot be used.

        Example:
            VisionModel.connect("http://localhost:8000/v1")
        """
        from situ_agent.models.served.model import ServedModel

        return ServedModel.at(
            base_url, model, api_key or os.environ.get("SITU_API_KEY"), family, max_in_flight
        )._with_queue_of(max_waiting)

    @staticmethod
    def from_chat_model(
        chat: "Runnable[Any, Any]",
        *,
        family: str | Family | None = None,
        max_in_flight: int = DEFAULT_MAX_IN_FLIGHT,
        max_waiting: int = DEFAULT_MAX_WAITING,
    ) -> "VisionModel":
        """A model reached through your own LangChain chat model, with its address, key and headers.

        Args:
            chat: Any chat model that takes images and returns logprobs, also under `bind` or `with_retry`.
            family, max_in_flight, max_waiting: As for `connect`.

        Raises:
            SituError: It is no chat model, or it cannot give logprobs.

        Example:
            VisionModel.from_chat_model(ChatOpenAI(base_url="http://localhost:8000/v1", api_key="EMPTY"))
        """
        from situ_agent.models.served.model import ServedModel

        return ServedModel.wrapping(chat, family, max_in_flight)._with_queue_of(max_waiting)

    @staticmethod
    def embedded(
        model: str | os.PathLike[str] = DEFAULT_EMBEDDED_MODEL,
        *,
        family: str | Family | None = None,
        device: str | None = None,
        exact: bool = False,
        max_waiting: int = DEFAULT_MAX_WAITING,
    ) -> "VisionModel":
        """A transformers model in this process. It needs the `local` extra, and loads on first use.

        Args:
            model: A name on the Hugging Face hub, or a folder.
            device: A torch device. By default, a GPU if there is one.
            exact: Turns off every lossy speed-up.
            family, max_waiting: As for `connect`.

        Example:
            VisionModel.embedded("Qwen/Qwen2.5-VL-3B-Instruct")
        """
        from situ_agent.models.embedded.model import EmbeddedModel

        return EmbeddedModel(os.fspath(model), family, device, exact)._with_queue_of(max_waiting)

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

    def __init__(self, message: str, pixels: int = 0) -> None:
        super().__init__(message)
        self.pixels = pixels
