"""The scout itself. It imports torch only when it is first used."""

import os
from typing import TYPE_CHECKING

from situ_agent.errors import ModelError
from situ_agent.imaging import Renderer
from situ_agent.models.embedded.forking import between_forks
from situ_agent.scouts.base import Index
from situ_agent.scouts.visual.feature_map import FeatureMap

if TYPE_CHECKING:
    from situ_agent.scouts.visual.encoder import Encoder

DEFAULT_ENCODER = "google/siglip2-base-patch16-224"


class VisualScout:
    """Proposes where a photo shows the thing that some words describe, in any of SigLIP 2's languages.

    Args:
        model: A SigLIP model of fixed resolution, by hub name or folder. Scores are fitted to the default.
        device: A torch device. By default, the accelerator if there is one.

    Example:
        >>> index = VisualScout().index(Renderer(Photo.open("street.jpg")))
        >>> index.propose("fire hydrant")[0].box
    """

    def __init__(self, model: str | os.PathLike[str] = DEFAULT_ENCODER, device: str | None = None) -> None:
        self.model, self.device = os.fspath(model), device
        self._encoder: Encoder | None = None

    def load(self) -> None:
        """Load the weights now, and not with the first image. They are downloaded once (1.5 GB).

        Raises:
            ModelError: The `scouts` extra is not installed, or the weights cannot be had.
        """
        self._loaded()

    def index(self, image: Renderer) -> Index:
        """Encode the image, which takes about the same time at any size.

        Raises:
            ModelError: As `load` does.
        """
        encoder = self._loaded()
        vectors = between_forks(lambda: encoder.encode_image(image))
        return FeatureMap(
            vectors, image.photo.size, lambda words: between_forks(lambda: encoder.encode_words(words))
        )

    def _loaded(self) -> "Encoder":
        return self._encoder or between_forks(self._load_once)

    def _load_once(self) -> "Encoder":
        if self._encoder is None:
            try:
                from situ_agent.scouts.visual.encoder import Encoder
            except ImportError as error:
                raise ModelError(
                    f"The visual scout needs {error.name}: install situ-agent with its [scouts] extra, "
                    "or pass scouts=False."
                ) from None
            try:
                self._encoder = Encoder(self.model, self.device)
            except (OSError, ValueError, RuntimeError) as error:
                raise ModelError(
                    f"Cannot load the visual scout's model: run `hf download {self.model}` while online, "
                    f"or pass scouts=False. ({' '.join(str(error).split())[:200]})"
                ) from None
        return self._encoder
