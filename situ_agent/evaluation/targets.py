"""Whether the search reached a row's labelled boxes, whatever the model then answered."""

from situ_agent.evaluation.store import Record
from situ_agent.imaging import Box, View
from situ_agent.results import Candidate

_FIRST_VIEWS = 5


def _candidates(record: Record) -> list[Candidate]:
    """Labelled boxes are of a row's first image."""
    return [c for c in record.result.candidates if not c.image] if record.result else []


def _holds_centre(box: Box, label: Box) -> bool:
    x, y = label.centre
    return box.x1 <= x <= box.x2 and box.y1 <= y <= box.y2


def was_located(record: Record) -> bool:
    """Whether each labelled box has its centre in a box that some path located."""
    located = [box for candidate in _candidates(record) for box in candidate.boxes]
    return all(any(_holds_centre(box, label) for box in located) for label in record.boxes)


def _first_views(record: Record) -> list[View]:
    """The distinct views of at most half the image, in the scouts' order, and else in the probe's."""
    close = [
        c.view
        for c in _candidates(record)
        if c.view and c.view.area * 2 <= Box(0, 0, *c.view.image_size).area
    ]
    close.sort(key=lambda view: (view.scout_score or 0.0, view.support or 0.0), reverse=True)
    return list({view.regions: view for view in close}.values())[:_FIRST_VIEWS]


def is_in_first_views(record: Record) -> bool:
    """Whether one of the first five close views holds each labelled box.

    A view of several regions leaves out the gaps between them, so the box's centre may lie in a gap.
    """
    views = _first_views(record)
    return all(
        any(_holds_centre(v.bounds, label) and v.shows(label) for v in views) for label in record.boxes
    )
