"""Places and directions in words, from boxes."""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist

from situ_agent.imaging import Box

Claim = Sequence[str]
"""The directions that an answer states, among `DIRECTIONS`. "not left" is written "-left"."""

DIRECTIONS = {"left": "to the left of", "right": "to the right of", "above": "above", "below": "below"}
"""Each direction, and how it stands between two things in a sentence."""
AXES = (("left", "right"), ("above", "below"))
_PLACES = (
    ("top left", "top", "top right"),
    ("left", "centre", "right"),
    ("bottom left", "bottom", "bottom right"),
)
_MINOR_GAP = 1 / 3
"""A gap under this share of the gap along the other axis goes unmentioned."""


def place_in_words(box: Box, bounds: Box) -> str:
    """Which ninth of the image the box's centre lies in, such as "top left"."""
    x, y = box.centre
    return _PLACES[int((y - bounds.y1) * 3 / bounds.height)][int((x - bounds.x1) * 3 / bounds.width)]


def _gaps(subject: Box, reference: Box) -> dict[str, float]:
    across, down = (a - b for a, b in zip(subject.centre, reference.centre, strict=True))
    return {"left": -across, "right": across, "above": -down, "below": down}


def direction_in_words(subject: Box, reference: Box) -> str:
    """Such as "left", or "above and to the left"."""
    gaps = _gaps(subject, reference)
    side, level = (max(axis, key=gaps.__getitem__) for axis in AXES)
    minor, major = sorted((side, level), key=gaps.__getitem__)
    return major if gaps[minor] < gaps[major] * _MINOR_GAP else f"{level} and to the {side}"


def chances(claims: Mapping[str, Claim], subject: Box, reference: Box, blur: float) -> dict[str, float]:
    """How likely each answer is, if the gap between the centres is known to within `blur` pixels."""
    gaps = _gaps(subject, reference)
    axes = {way.lstrip("-") in AXES[0] for ways in claims.values() for way in ways}

    def holds(way: str, is_alone: bool) -> float:
        if way.startswith("-"):
            return 1 - holds(way[1:], is_alone)
        # Among answers on both axes, "left" means more left than above or below.
        rival = abs(gaps["below" if way in AXES[0] else "right"]) if is_alone and len(axes) > 1 else 0
        return NormalDist(0, max(blur, 1.0)).cdf(gaps[way] - rival)

    return {
        answer: math.prod(holds(way, len(ways) == 1) for way in ways) + 1e-9
        for answer, ways in claims.items()
    }
