"""The weights of the `evidence` selector and of confidence, as data that `situ calibrate` can fit."""

import os
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from situ_agent.errors import InputError

FORMAT = 1
_LARGEST_FILE_BYTES = 1 << 16


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class SelectorWeights(_Strict):
    """A candidate's score is the sum of its signals, each times its weight here. See `selector_signals`."""

    entropy: float = Field(default=1.0, ge=0)
    support: float = Field(default=1.0, ge=0)
    """Equal to the entropy's weight, so that the two multiply as probabilities do."""
    scout: float = Field(default=0.5, ge=0)
    """A scout sees less than the model does, so it counts half as much as the model's probe."""
    agreement: float = Field(default=2.0, ge=0)
    """Four paths that surely agree outweigh one confirmed close-up, and two do not."""


class ConfidenceWeights(_Strict):
    """The log odds of being right are the sum of these, each times its signal. See `confidence_signals`."""

    bias: float = 0.0
    estimate: float = 1.0
    entropy: float = 0.0
    """On top of the part that entropy has in the estimate."""
    scout: float = 0.5
    agreement: float = 1.0
    options: float = 0.0


class Calibration(_Strict):
    """How one model's signals are weighed. The defaults are the prior, for a model with no fit.

    Example:
        situ = Situ(calibration=Calibration.read("qwen.json"))
    """

    format: int = FORMAT
    model: str = ""
    """The model that it was fitted on. Empty for the prior."""
    questions: int = 0
    """How many questions it was fitted on."""
    selector: SelectorWeights = SelectorWeights()
    confidence: ConfidenceWeights = ConfidenceWeights()

    @staticmethod
    def read(path: str | os.PathLike[str]) -> "Calibration":
        """Read a file that `situ calibrate` wrote.

        Args:
            path: The JSON file.

        Returns:
            Its weights.

        Raises:
            InputError: The file is missing, is not a calibration, or comes from a newer release.
        """
        try:
            with Path(path).open("rb") as file:
                text = file.read(_LARGEST_FILE_BYTES).decode("utf-8-sig", errors="replace")
        except OSError as error:
            raise InputError(f"Cannot read the calibration {path}: {error.strerror}.") from None
        try:
            if (version := _Header.model_validate_json(text).format) != FORMAT:
                raise InputError(
                    f"{path} is a calibration of format {version}, and this release reads {FORMAT}. "
                    "Upgrade situ-agent, or run `situ calibrate` again."
                )
            return Calibration.model_validate_json(text)
        except ValidationError as error:
            first = error.errors()[0]
            cause = ": ".join(filter(None, (".".join(map(str, first["loc"])), first["msg"])))
            raise InputError(f"{path} is not a calibration ({cause}). `situ calibrate` writes one.") from None


class _Header(BaseModel):
    """What tells a calibration from other JSON, in any format."""

    format: int
    selector: dict[str, object]


PRIOR = Calibration()
# Read on import, since a question runs on an event loop that must not block.
_FITTED = {file.stem: Calibration.read(file) for file in Path(__file__).with_name("fitted").glob("*.json")}


def default_calibration(family_name: str) -> Calibration:
    """The calibration that is used where `Situ` is given none.

    Args:
        family_name: A model family's name, such as "smolvlm".

    Returns:
        The fit that ships for that family, or else the prior.
    """
    return _FITTED.get(family_name, PRIOR)
