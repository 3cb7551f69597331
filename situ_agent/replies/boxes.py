"""Reading boxes out of a reply. Many replies are not valid JSON, so this looks for the numbers."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from situ_agent.errors import NotFound, Unusable
from situ_agent.replies.markers import reasoning_end

Numbers = tuple[float, float, float, float]

# Every repeat is bounded or never given back, which keeps a scan linear on any text.
_SPACE = r"\s{0,80}+"
_NUMBER = r"-?\d{1,6}+(?:\.\d{1,20}+)?+"
_N = rf"{_SPACE}[\"']?({_NUMBER})[\"']?{_SPACE}"
_OPEN, _CLOSE, _COMMA = r"[\[(（]", r"[\])）}]", r"[,，]"
_FOUR = _COMMA.join([_N] * 4)
_GAP = r"[, ]?(?<=[, ])"
_POINT = rf"{_OPEN}{_N}{_COMMA}{_N}{_CLOSE}"
_JOINT = rf"{_SPACE}(?:{_COMMA}|to|-)?{_SPACE}(?:[\"']?bottom[_ -]right[\"']?:? ?)?"

_LISTS = (
    # Four numbers, perhaps with a score after them.
    rf"{_OPEN}{_FOUR}(?:, ?0\.\d{{1,20}})?,?{_SPACE}{_CLOSE}",
    rf"(?:\[|<b?box>|box_start\|>|of_box\|>){_N}{_GAP}{_N}{_GAP}{_N}{_GAP}{_N}[\]<]",
    rf"(?:box|box_2d|coordinates)[\"']?:{_FOUR}(?!\d|, ?-?\d)",
)
_LIST_OR_POINTS = re.compile(
    "|".join([*_LISTS, rf"(?P<points>{_POINT}(?:{_JOINT}{_POINT})+)"]), re.IGNORECASE
)
_OTHER_KEY = re.compile(
    rf"(?:colou?r|rgba?|points?|point_2d|polygon)[\"']?[:= ]{{0,3}}\[?{_SPACE}$", re.IGNORECASE
)
_FLAT_OBJECT = re.compile(r"\{[^{}]{1,400}+\}")
_NAMED_NUMBER = re.compile(rf"\b([a-z]\w{{0,9}})[\"']? ?:{_N}")
_EMPTY_LIST = re.compile(rf"(?:^|```(?:json)?|>|:){_SPACE}(?:\[{_SPACE}(?:\[\])?{_SPACE}\]|\{{\}}|null\b)")

_EDGE_KEYS = (
    "x1 y1 x2 y2",
    "x0 y0 x1 y1",
    "xmin ymin xmax ymax",
    "minx miny maxx maxy",
    "left top right bottom",
)
_CORNER_KEYS = ("x y", "x1 y1", "xmin ymin", "left top")
_CENTRE_KEYS = ("cx cy", "xc yc", "centerx centery", "xcenter ycenter")
_SIZE_KEYS = ("width height", "w h")
_ORDERS = {"xyxy": "x1 y1 x2 y2", "yxyx": "y1 x1 y2 x2", "xywh": "x y w h", "cxcywh": "cx cy w h"}
_KEY = r" ?([a-z]\w{0,9}) ?"
_STATED_ORDER = re.compile(rf"({'|'.join(_ORDERS)})|[\[(]{_KEY},{_KEY},{_KEY},{_KEY}[\])]")


class WrittenBoxes(NamedTuple):
    """The boxes of one reply, before they are scaled to the image."""

    boxes: list[Numbers]
    """In the order written, without exact repeats."""
    saw_nothing: bool
    """Whether the reply is an empty list."""

    def or_raise(self) -> list[Numbers]:
        """The boxes. Raises `NotFound` for an empty list, and `Unusable` for any other reply without one."""
        if self.boxes:
            return self.boxes
        if self.saw_nothing:
            raise NotFound("The model saw no such thing.")
        raise Unusable("The model's reply held no readable box.")


def parse_boxes(reply: str, *, y_first: bool = False) -> WrittenBoxes:
    """Read a locate reply. Drafts in the reasoning count only where the reply never got past it.

    Args:
        reply: The model's text.
        y_first: Whether the model's family writes y before x. Numbers that the reply names, as in
            `{"xmin": 800, ...}`, are read by their names and put in that order too.

    Returns:
        The boxes. One that can be read in two ways, such as three points, is left out.
    """
    text = reply[reasoning_end(reply) :].strip() or reply
    listed, named = list(_listed(text)), list(_named(text))
    if orders := _stated_orders(text):
        # With two stated orders, either could apply to any list.
        named += [dict(zip(orders[0], numbers, strict=True)) for numbers in listed if len(orders) == 1]
        listed = []
    for x1, y1, x2, y2 in filter(None, map(_edges, named)):
        listed.append((y1, x1, y2, x2) if y_first else (x1, y1, x2, y2))
    boxes = [box for box in dict.fromkeys(listed) if box[0] < box[2] and box[1] < box[3]]
    return WrittenBoxes(boxes, not boxes and bool(_EMPTY_LIST.search(text)))


def _listed(text: str) -> Iterator[Numbers]:
    """Each run of four numbers that has no names."""
    for match in _LIST_OR_POINTS.finditer(text):
        if _OTHER_KEY.search(text[max(match.start() - 32, 0) : match.start()]):
            continue
        if match["points"] and not _are_corner_pairs(match[0]):
            continue
        written = re.findall(_NUMBER, match[0]) if match["points"] else filter(None, match.groups())
        numbers = [float(number) for number in written]
        yield from zip(numbers[::4], numbers[1::4], numbers[2::4], numbers[3::4], strict=True)


def _are_corner_pairs(points: str) -> bool:
    """More than two points may be an outline, unless they are visibly set apart in pairs."""
    joints = [joint.strip() for joint in re.split(_POINT, points)[3:-1:3]]
    return len(joints) == 1 or (len(joints) % 2 == 1 and all(joints[::2]) and not any(joints[1::2]))


def _named(text: str) -> Iterator[dict[str, float]]:
    for entry in _FLAT_OBJECT.findall(text):
        pairs = [
            (key.replace("_", ""), float(number)) for key, number in _NAMED_NUMBER.findall(entry.lower())
        ]
        if len(dict(pairs)) == len(set(pairs)):
            yield dict(pairs)


def _stated_orders(text: str) -> list[tuple[str, ...]]:
    """What a key such as "bbox_xywh", or a legend such as "[x, y, w, h]", calls the numbers of a list."""
    stated = {
        tuple(_ORDERS[name].split() if name else (key.replace("_", "") for key in keys))
        for name, *keys in _STATED_ORDER.findall(text.lower())
    }
    return [order for order in stated if _edges(dict.fromkeys(order, 0.0))]


def _edges(values: Mapping[str, float]) -> Numbers | None:
    """Left, top, right and bottom, where the names allow exactly one reading."""

    def under(key_sets: tuple[str, ...]) -> list[list[float]]:
        return [
            [values[key] for key in keys] for keys in map(str.split, key_sets) if values.keys() >= {*keys}
        ]

    readings = {(x1, y1, x2, y2) for x1, y1, x2, y2 in under(_EDGE_KEYS)}
    for w, h in [] if readings else under(_SIZE_KEYS):
        readings |= {(x, y, x + w, y + h) for x, y in under(_CORNER_KEYS)}
        readings |= {(x - w / 2, y - h / 2, x + w / 2, y + h / 2) for x, y in under(_CENTRE_KEYS)}
    is_outline = "x3" in values
    return readings.pop() if len(readings) == 1 and not is_outline else None
