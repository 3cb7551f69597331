"""Reading boxes out of a reply. Many replies are not valid JSON, so this looks for the numbers."""

import re
from typing import NamedTuple

from situ_agent.errors import NotFound, Unusable

Numbers = tuple[float, float, float, float]

# Every repeat is bounded, which keeps a scan linear on any text.
_N = r"\s{0,80}+[\"']?(-?\d{1,6}+(?:\.\d{1,20}+)?)[\"']?\s{0,80}+"
_OPEN, _CLOSE, _COMMA = r"[\[(（]", r"[\])）]", r"[,，]"
_CORNER_KEY = (
    r"[\"']?(?:{})[\"']?\s{{0,8}}+[:=]" + _N.replace("{", "{{").replace("}", "}}") + r",?\s{{0,80}}+"
)
_BOX = re.compile(
    "|".join(
        [
            rf"{_OPEN}{_N}{_COMMA}{_N}{_COMMA}{_N}{_COMMA}{_N},?\s{{0,80}}+{_CLOSE}",
            rf"{_OPEN}{_N}{_COMMA}{_N}{_CLOSE}\s{{0,80}}+(?:{_COMMA}|to|-)?\s{{0,80}}+"
            rf"{_OPEN}{_N}{_COMMA}{_N}{_CLOSE}",
            rf"(?:\[|<b?box>|box_start\|>|of_box\|>"
            rf"|box(?:_2d)?[\"']?: ?[\"']){_N}[, ]?(?<=[, ]){_N}[, ]?(?<=[, ])"
            rf"{_N}[, ]?(?<=[, ]){_N}(?:[\]<]|(?<=[\"'])[,}}])",
            "".join(
                _CORNER_KEY.format(names)
                for names in ("x1|x_?min|left", "y1|y_?min|top", "x2|x_?max|right", "y2|y_?max|bottom")
            )
            + r"(?=[^\d.])",
        ]
    )
)
_NOTHING = re.compile(
    r"\b(?:there (?:is|are) no|there (?:is|are)n['’]t|none\b|nothing\b|null\b|no (?:such|objects?"
    r"|items?|relevant)"
    r"|no [\w -]{1,60} (?:found|visible|present|detected|in (?:the|this))"
    r"|(?:not|n['’]t) (?:be )?(?:found|visible|present|detected|seen))"
    r"|(?:not|n['’]t|unable to) (?:see|find|locate|detect|identify|contain|show|appear)"
    r"|没有|未找到|找不到|不存在|未发现|未检测|无法找到|看不到"
    r"|(?:^|```(?:json)?|<answer>|:)\s{0,80}+(?:\[\s{0,80}+(?:\[\])?\s{0,80}+\]|\{\})",
    re.IGNORECASE,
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
    boxes: dict[Numbers, None] = {}
    for match in _BOX.finditer(conclusion):
        x1, y1, x2, y2 = (float(number) for number in match.groups() if number is not None)
        if x1 < x2 and y1 < y2:
            boxes[x1, y1, x2, y2] = None
    return WrittenBoxes(list(boxes), not boxes and bool(_NOTHING.search(conclusion)))
