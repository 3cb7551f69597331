"""The lines of one image, asked with a question."""

import re
from collections.abc import Sequence

import numpy as np
import torch

from situ_agent.imaging import Box
from situ_agent.scouts.text.lines import Line, Reading, in_reading_order
from situ_agent.scouts.text.matching import Page
from situ_agent.scouts.text.meanings import Floats, meanings
from situ_agent.scouts.text.ranker import CONTEXT, CONTINUATION, LABEL, Ranker

_PROPOSALS = 8
_MOST_LABELS = 2
_LINKED = 0.5
"""A link counts when it is likelier than not."""
_LEAST_GAIN = 0.2
"""About one rare word of the question, in a line that is linked to the value with a chance of 0.1."""
_INLINE = re.compile(r"([^\d:：]{2,40})[:：]\s*(?!//)(\S.*)")
"""A label and its value in one line."""


def asks_for_text(question: str, ranker: Ranker) -> float:
    vector = torch.from_numpy(meanings().of([question]))
    return float(ranker.about_text(vector).sigmoid())


class TextIndex:
    def __init__(self, lines: Sequence[Line], ranker: Ranker) -> None:
        self.lines = list(lines)
        """Every line, those that could not be read included."""
        self._ranker = ranker
        # A single character that is hard to read is an icon.
        readable = [line for line in lines if len(line.text) > 1 or (line.text and line.is_legible)]
        self._page = Page(readable, meanings(), ranker) if readable else None

    @property
    def nbytes(self) -> int:
        return sum(400 + 4 * len(line.text) for line in self.lines) + (self._page.nbytes if self._page else 0)

    def propose(self, words: str) -> list[Reading]:
        """The likeliest values. Their scores add up to at most the chance that the text has the answer."""
        if not (page := self._page):
            return []
        evidence = page.evidence(words)
        chances = self._ranker.chances(evidence).numpy()
        named = evidence.matches[..., 0].numpy() * evidence.words[:, 0].numpy()
        return [_reading(page, at, float(chances[at]), named) for at in np.argsort(-chances)[:_PROPOSALS]]

    def named_by(self, words: str) -> Line | None:
        """The line that these words spell out best, if they hold most of it. It is usually a label."""
        if not (page := self._page):
            return None
        shares, counts = page.share_spelled(words)
        best = int(np.argmax(shares**2 * counts))
        return page.lines[best] if shares[best] > 0.6 else None


def _reading(page: Page, at: int, chance: float, named: Floats) -> Reading:
    """`named` is lines x words of the question: how well the line spells the word, and how rare that is."""
    linked, links = page.linked[at], page.links[at]
    value = [at, *linked[links[:, CONTINUATION] > _LINKED]]
    strongest = np.argsort(-links[:, LABEL])[:_MOST_LABELS]
    labels = [linked[n] for n in strongest if links[n, LABEL] > _LINKED and linked[n] not in value]
    # A title or another cell of the row is shown only if the question names it and no label does.
    gains = (named[linked] - named[value + labels].max(0)).clip(0).sum(1) * np.cbrt(
        links[:, [LABEL, CONTEXT]].max(1)
    )
    if gains.max() > _LEAST_GAIN:
        labels.append(linked[gains.argmax()])
    own, others = (in_reading_order([page.lines[n] for n in each]) for each in (value, labels))
    text, names = " ".join(line.text for line in own), [line.text.rstrip(":：") for line in others]
    if inline := _INLINE.fullmatch(text):
        text, names = inline[2], [*names, inline[1].strip()]
    label = ", ".join(names)
    return Reading(
        box=Box.union(line.box for line in own),
        score=chance,
        regions=tuple(line.box.padded(line.box.height // 8) for line in others + own),
        text=f"{label}: {text}" if label else text,
        value=text,
        label=label,
        is_legible=all(line.is_legible for line in own),
    )
