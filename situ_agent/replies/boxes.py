"""Reading boxes out of a reply. Many replies are not valid JSON, so this looks for the numbers."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from situ_agent.errors import NotFound, Unusable
from situ_agent.patterns import any_of

Numbers = tuple[float, float, float, float]

# Every repeat is bounded, which keeps a scan linear on any text.
_SPACE = r"\s{0,80}+"
_NUMBER = r"-?\d{1,6}+(?:\.\d{1,20}+)?+"
_N = rf"{_SPACE}[\"']?({_NUMBER})[\"']?{_SPACE}"
_OPEN, _CLOSE, _COMMA = r"[\[(（]", r"[\])）}]", r"[,，]"
_FOUR = rf"{_N}{_COMMA}{_N}{_COMMA}{_N}{_COMMA}{_N}"
_GAP = r"[, ]?(?<=[, ])"
_CORNER = rf"{_OPEN}{_N}{_COMMA}{_N}{_CLOSE}"

_BOX = any_of(
    # Four numbers, perhaps with a score after them.
    rf"{_OPEN}{_FOUR}(?:, ?0\.\d{{1,20}})?,?{_SPACE}{_CLOSE}",
    rf"{_CORNER}{_SPACE}(?:{_COMMA}|to|-)?{_SPACE}(?:[\"']?bottom[_ -]right[\"']?:? ?)?{_CORNER}",
    rf"(?:\[|<b?box>|box_start\|>|of_box\|>){_N}{_GAP}{_N}{_GAP}{_N}{_GAP}{_N}[\]<]",
    rf"(?:box|box_2d|coordinates)[\"']?:{_FOUR}(?!\d|, ?-?\d)",
)
_OTHER_KEY = re.compile(r"(?:colou?r|rgba?|points?|point_2d)[\"']?[:= ]{0,3}\[?$", re.IGNORECASE)
_FLAT_OBJECT = re.compile(r"\{[^{}]{1,400}+\}")
_NAMED_NUMBER = re.compile(rf"\b([a-z]\w{{0,9}})[\"']? ?:{_N}")
_KEY_SETS = (
    ("x1", "y1", "x2", "y2"),
    ("x0", "y0", "x1", "y1"),
    ("xmin", "ymin", "xmax", "ymax"),
    ("left", "top", "right", "bottom"),
    ("x", "y", "width", "height"),
)
_NOTHING = any_of(
    r"\bthere(?: is| are|['’]s)(?: no|n['’]t)",
    r"\b(?:none|nothing|null)\b|\bsee no\b|\bno (?:such|objects?|items?|relevant)",
    r"\bno [\w -]{1,60} (?:found|visible|present|detected|in (?:the|this))",
    r"(?:not|n['’]t) (?:be )?(?:found|visible|present|detected|seen|here)",
    r"(?:not|n['’]t|unable to) (?:see|find|locate|detect|identify|contain|show|appear)",
    r"没有|未找到|找不到|不存在|未发现|未检测|无法找到|看不到",
    rf"(?:^|```(?:json)?|<answer>|:){_SPACE}(?:\[{_SPACE}(?:\[\])?{_SPACE}\]|\{{\}})",
)


class WrittenBoxes(NamedTuple):
    boxes: list[Numbers]
    """As the model wrote them, in order, without exact repeats."""
    saw_nothing: bool

    def or_raise(self) -> list[Numbers]:
        if self.boxes:
            return self.boxes
        if self.saw_nothing:
            raise NotFound("The model saw no such thing.")
        raise Unusable("The model's reply held no readable box.")


def parse_boxes(reply: str) -> WrittenBoxes:
    """Drafts in the reasoning count only where the reply never got past it."""
    conclusion = reply.rpartition("</think>")[2].strip() or reply
    written = dict.fromkeys((*_listed(conclusion), *_keyed(conclusion)))
    boxes = [(x1, y1, x2, y2) for x1, y1, x2, y2 in written if x1 < x2 and y1 < y2]
    return WrittenBoxes(boxes, not boxes and bool(_NOTHING.search(conclusion)))


def _listed(text: str) -> Iterator[Numbers]:
    for match in _BOX.finditer(text):
        if not _OTHER_KEY.search(text[max(match.start() - 16, 0) : match.start()]):
            x1, y1, x2, y2 = (float(number) for number in match.groups() if number is not None)
            yield x1, y1, x2, y2


def _keyed(text: str) -> Iterator[Numbers]:
    for entry in _FLAT_OBJECT.findall(text):
        values = {key.replace("_", ""): float(number) for key, number in _NAMED_NUMBER.findall(entry.lower())}
        if keys := next((keys for keys in _KEY_SETS if values.keys() >= set(keys)), None):
            x, y, right, bottom = (values[key] for key in keys)
            yield (x, y, x + right, y + bottom) if "width" in keys else (x, y, right, bottom)
