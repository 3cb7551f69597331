"""Which scouts a `Situ` uses, and loading them."""

from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec

from situ_agent.background import in_own_thread, per_process
from situ_agent.errors import InputError, ModelError
from situ_agent.models.sharing import SharedCalls
from situ_agent.scouts.base import Scout
from situ_agent.scouts.text import TextScout
from situ_agent.scouts.visual import VisualScout

_PACKAGES = ("torch", "transformers", "rapidocr", "onnxruntime")


@cache
def _built_in() -> tuple[Scout, ...]:
    """One of each for the process, so that every `Situ` shares their weights and their indexes."""
    return VisualScout(), TextScout()


class Scouts:
    """`wanted` is the `scouts` setting. With None, a scout that cannot be loaded is left out with a note."""

    def __init__(self, wanted: bool | Sequence[Scout] | None, *, by_default: bool) -> None:
        self._is_required = wanted is not None
        if wanted is True and (missing := [name for name in _PACKAGES if not find_spec(name)]):
            raise ModelError(f"The scouts need {missing[0]}: install situ-agent with its [scouts] extra.")
        if wanted is None or isinstance(wanted, bool):
            wanted = _built_in() if wanted or (wanted is None and by_default) else ()
        if not isinstance(wanted, Sequence) or not all(hasattr(scout, "index") for scout in wanted):
            raise InputError("scouts takes True, False or a list of objects that have an index method.")
        self.wanted = tuple(wanted)

    @per_process
    def _loads(self) -> SharedCalls[tuple[list[Scout], list[str]]]:
        return SharedCalls(keep=1)

    async def loaded(self) -> tuple[list[Scout], list[str]]:
        """The scouts that can be used, and a note for each that cannot."""
        return await self._loads.get("load", lambda: in_own_thread(self._load)) if self.wanted else ([], [])

    def _load(self) -> tuple[list[Scout], list[str]]:
        usable, notes = [], []
        for scout in self.wanted:
            try:
                getattr(scout, "load", bool)()
                usable.append(scout)
            except ModelError as error:
                if self._is_required:
                    raise
                notes.append(f"Answered without {type(scout).__name__}. {error}")
        return usable, notes
