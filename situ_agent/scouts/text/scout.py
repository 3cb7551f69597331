"""The scout itself. It imports torch and RapidOCR only when it is first used."""

from typing import TYPE_CHECKING, NamedTuple

from situ_agent.errors import ModelError
from situ_agent.imaging import Box, Renderer
from situ_agent.models.embedded.forking import between_forks
from situ_agent.scouts.text.lines import Line

if TYPE_CHECKING:
    from situ_agent.scouts.text.index import TextIndex
    from situ_agent.scouts.text.ocr import Ocr
    from situ_agent.scouts.text.ranker import Ranker


class _Parts(NamedTuple):
    ocr: "Ocr"
    ranker: "Ranker"


class TextScout:
    """Proposes the value that a question asks for, with its labels, from the text of an image or a PDF page.

    Example:
        >>> index = TextScout().index(Renderer(Photo.open("invoice.png")))
        >>> index.propose("When is it due?")[0].text
        'Due date: 14 Dec 2026'
    """

    reads_text = True

    def __init__(self) -> None:
        self._parts: _Parts | None = None

    def load(self) -> None:
        """Load the models now, and not with the first image. One is downloaded once (470 MB).

        Raises:
            ModelError: The `scouts` extra is not installed, or the weights cannot be had.
        """
        self._loaded()

    def asks_for_text(self, question: str) -> float:
        """The chance that a question is answered by reading, and not by looking at things."""
        from situ_agent.scouts.text.index import asks_for_text

        return asks_for_text(question, self._loaded().ranker)

    def index(self, image: Renderer) -> "TextIndex":
        """Read all the text: from a PDF's text layer where that is sound, and otherwise by OCR."""
        parts = self._loaded()
        from situ_agent.scouts.text.index import TextIndex

        layer = image.photo.text_lines()
        lines = [Line(*line) for line in layer] if layer else self.read(image, image.photo.view.bounds)
        return TextIndex(lines, parts.ranker)

    def read(self, image: Renderer, region: Box) -> list[Line]:
        """OCR of one region. A small one is enlarged, so it may give text that the index missed."""
        return self._loaded().ocr.read(image, region)

    def _loaded(self) -> _Parts:
        return self._parts or between_forks(self._load_once)

    def _load_once(self) -> _Parts:
        if self._parts is None:
            try:
                from situ_agent.scouts.text.meanings import MODEL, meanings
                from situ_agent.scouts.text.ocr import Ocr
                from situ_agent.scouts.text.ranker import Ranker

                ocr = Ocr()
            except ImportError as error:
                raise ModelError(
                    f"The text scout needs {error.name}: install situ-agent with its [scouts] extra, "
                    "or pass scouts=False."
                ) from None
            try:
                meanings()
            except (OSError, ValueError, RuntimeError) as error:
                raise ModelError(
                    f"Cannot load the text scout's model: run `hf download {MODEL}` while online, "
                    f"or pass scouts=False. {' '.join(str(error).split())[:200]}"
                ) from None
            self._parts = _Parts(ocr, Ranker.fitted())
        return self._parts
