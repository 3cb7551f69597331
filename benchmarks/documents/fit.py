"""Fit the text scout's weights on generated pages, and write them into the package.

    python -m benchmarks.documents.fit

Pages are not drawn: their lines get the faults that OCR makes.
It takes about fifteen minutes of one core, and 5 GB of memory.
"""

from collections.abc import Callable, Iterable
from random import Random

import numpy as np
import torch
from safetensors.torch import save_file
from torch.nn.functional import binary_cross_entropy_with_logits, pad

from benchmarks.documents.blocks import Question, Text
from benchmarks.documents.pages import Page
from benchmarks.documents.vocabulary import WORDS
from situ_agent.imaging import Box
from situ_agent.prompting import prompt
from situ_agent.scouts.text import layout, matching
from situ_agent.scouts.text.lines import Line
from situ_agent.scouts.text.meanings import Meanings
from situ_agent.scouts.text.ranker import WEIGHTS, Evidence, Ranker

LAYOUT_SEEDS, QUESTION_SEEDS = range(1600), range(2000, 3100)
"""Apart, so that the answer score learns from links as good as those on a new page."""
INVOICE_SEEDS = range(3200, 4800, 4)
PENALTIES = 2e-5, 2e-5, 2e-4, 2e-5
"""For each score, how hard it is kept from learning the generator's vocabulary."""
CANDIDATES = 40


class Scan:
    """A page as OCR might give it. Most have another page beside or under them, as clutter."""

    def __init__(self, seed: int) -> None:
        self.dice = dice = Random(seed)
        self.page = page = Page(seed)
        placed = [(text, page.box(text)) for text in page.texts]
        self.shown, self.not_shown = page.shown, page.not_shown
        if dice.random() < 0.7:
            other = Page(seed + 100_000 + dice.randint(1, 3))
            own_em, other.em = other.em, page.em * dice.uniform(0.8, 1.1)
            x, y = dice.choice(
                [(page.width - 5 * page.em, dice.randrange(-200, 200))] * 2 + [(0, page.height - 5 * page.em)]
            )
            x, y = dice.choice([(x, y), (5 * page.em - other.width * other.em / own_em, y) if x else (x, y)])
            placed += [(t, Box(*np.add(other.box(t), (x, y, x, y)))) for t in other.texts]
            self.shown, self.not_shown = (
                [
                    q
                    for q in questions
                    if not other.used & {*q.names} and q.kind not in ("where", "message", "title")
                ]
                for questions in (page.shown, page.not_shown)
            )
        self._stretch = dice.choice([1, dice.uniform(0.9, 1.3)])
        padding, slant = dice.uniform(0, 0.35), dice.choice([0, 0, dice.gauss(0, 0.004)])
        kept = [(text, box) for text, box in placed if dice.random() > 0.015]
        self.numbers = {text: number for number, (text, _) in enumerate(kept)}
        self.lines = [Line(self._misread(t.text), self._shaken(box, padding, slant)) for t, box in kept]
        for _ in range(dice.choice([0, 0, 3, 12])):  # Icons are read as stray characters.
            x, y = dice.randrange(page.width), dice.randrange(page.height)
            self.lines.append(Line(dice.choice("XO>+1AB2"), Box(x, y, x + page.em, y + page.em)))

    def mention(self, question: Question) -> None:
        """Add a line that has some of the question's words and no answer, as real pages do."""
        dice, page, words = self.dice, self.page, question.text.strip("?.").split()
        start = dice.choice([0, dice.randrange(len(words))])
        filler = dice.choice(WORDS["prose"]).split()[: dice.choice([1, 3, 6, 12])]
        filler.insert(dice.randint(0, len(filler)), " ".join(words[start : start + dice.randint(1, 2)]))
        text = dice.choice([" ".join(filler)] * 4 + [f"www.pages.example/find?id=20&q={'+'.join(filler)}"])
        top = dice.choice(
            [
                min(line.box.y1 for line in self.lines) - 3 * page.em,
                max(line.box.y2 for line in self.lines) + page.em,
            ]
        )
        left = dice.randrange(page.width // 2)
        self.lines.append(
            Line(text, Box(left, top, left + len(text) * page.em // 2, top + round(1.4 * page.em)))
        )

    def _misread(self, text: str) -> str:
        at = self.dice.randrange(len(text))
        if text[at].isalpha() and self.dice.random() < 0.05:
            return text[:at] + self.dice.choice("aeilo") + text[at + 1 :]
        return text

    def _shaken(self, box: Box, padding: float, slant: float) -> Box:
        x1, y1, x2, y2 = (box.height * (padding + self.dice.gauss(0, 0.08)) for _ in range(4))
        drop = slant * box.x1 + box.y1 * (self._stretch - 1)
        return Box(*map(round, (box.x1 - x1, box.y1 - y1 + drop, box.x2 + x2, box.y2 + y2 + drop)))

    def numbers_of(self, texts: Iterable[Text]) -> list[int]:
        return [self.numbers[text] for text in texts if text in self.numbers]


def descend(
    ranker: Ranker, batches: list, loss: Callable[..., torch.Tensor], epochs: int, rate: float
) -> None:
    optimiser = torch.optim.AdamW(ranker.parameters(), rate, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=epochs * len(batches))
    for epoch in range(epochs):
        total = 0.0
        for batch in Random(epoch).sample(batches, len(batches)):
            optimiser.zero_grad()
            (lost := loss(*batch)).backward()
            torch.nn.utils.clip_grad_norm_(ranker.parameters(), 1)
            optimiser.step()
            schedule.step()
            total += lost.item()
    print(f"{loss.__name__}: {total / len(batches):.3f}", flush=True)


def fit_links(ranker: Ranker) -> None:
    batches = []
    for scan in map(Scan, LAYOUT_SEEDS):
        lines, pairs, geometry, _ = layout.describe(scan.lines)
        truth = np.zeros((len(lines), len(lines), 3), np.float32)
        for text, number in scan.numbers.items():
            for link, others in enumerate((text.labels, text.context, text.rest)):
                truth[number, scan.numbers_of(others), link] = 1
        # Few of a table's cells, which would drown out forms and charts.
        chosen = [
            n
            for text, n in scan.numbers.items()
            if scan.dice.random() < (0.8 if text.labels else 0.35) / (1 + 4 * (len(text.labels) > 1))
        ]
        some = np.flatnonzero(np.isin(pairs[0], chosen))
        parts = lines, pairs[:, some], geometry[some], truth[*pairs[:, some]]
        batches.append([torch.from_numpy(part) for part in parts])

    def links(lines, pairs, geometry, truth):
        noisy = lines + 0.1 * torch.randn_like(lines), pairs, geometry + 0.05 * torch.randn_like(geometry)
        return binary_cross_entropy_with_logits(ranker.links(*noisy), truth)

    descend(ranker, batches, links, epochs=12, rate=6e-3)


class Erring:
    """Links with as many mistakes as on real pages, so that the answer score does not trust them blindly."""

    def __init__(self, ranker: Ranker, spread: float) -> None:
        self.ranker, self.spread = ranker, spread

    def links(self, *described: torch.Tensor) -> torch.Tensor:
        odds = self.ranker.links(*described)
        return odds - self.spread * (0.5 + torch.randn_like(odds))


def example(scan: Scan, page: matching.Page, question: Question) -> tuple[Evidence, torch.Tensor]:
    """The lines that match best, and some others. Then which are right, with "not shown" as the last."""
    evidence, holders = page.evidence(question.text), scan.numbers_of(question.holders)
    rough = (evidence.matches[..., :9].amax(-1) * evidence.words[:, 0]).sum(-1)
    rough[holders + scan.dice.sample(range(len(rough)), min(10, len(rough)))] += 100
    kept = rough.argsort(descending=True)[:CANDIDATES]
    right = pad(torch.isin(kept, torch.tensor(holders)), (0, CANDIDATES - len(kept)))
    matches, words, word_vectors, candidates, line_vectors, whole = evidence
    evidence = Evidence(
        matches[kept], words, word_vectors, candidates[kept], line_vectors[kept].half(), whole
    )
    return evidence, torch.cat([right, ~right.any()[None]])


def examples(ranker: Ranker, meanings: Meanings, seeds: range) -> list[tuple[Evidence, torch.Tensor]]:
    found = []
    for scan in map(Scan, seeds):
        dice = scan.dice
        asked = dice.sample(scan.shown, min(9, len(scan.shown)))
        asked += dice.sample(scan.not_shown, min(3, len(scan.not_shown)))
        asked += [Question(dice.choice(WORDS["photos"]["about_looks"]))] * (dice.random() < 0.3)
        for question in dice.sample(asked, min(dice.choice([0, 2, 5]), len(asked))):
            scan.mention(question)
        page = matching.Page(scan.lines, meanings, Erring(ranker, dice.uniform(0, 2)))
        meanings.of([question.text for question in asked])
        found += [example(scan, page, question) for question in asked]
    return found


def field_examples(ranker: Ranker, meanings: Meanings) -> list[tuple[Evidence, torch.Tensor]]:
    """Invoices, asked by the names of fields as `extract` asks, and as people do."""
    found = []
    for scan in map(Scan, INVOICE_SEEDS):
        dice = scan.dice
        page = matching.Page(scan.lines, meanings, Erring(ranker, dice.uniform(0, 1)))
        shown, absent = ([q for q in each if q.names] for each in (scan.shown, scan.not_shown))
        for question in dice.sample(shown, min(12, len(shown))) + dice.sample(absent, min(4, len(absent))):
            asked = prompt("extract_field", name=dice.choice(question.names).lower())
            found.append(example(scan, page, Question(asked, holders=question.holders)))
            if dice.random() < 0.6:
                found.append(example(scan, page, question))
    return found


def stacked(batch: list[tuple[Evidence, torch.Tensor]]) -> tuple[Evidence, torch.Tensor]:
    length = max(len(evidence.words) for evidence, _ in batch)

    def padded(evidence: Evidence) -> list[torch.Tensor]:
        lines, words = CANDIDATES - len(evidence.candidates), length - len(evidence.words)
        ends = [(0, 0, 0, words, 0, lines), *[(0, 0, 0, words)] * 2, *[(0, 0, 0, lines)] * 2, (0, 0)]
        return [pad(part, end) for part, end in zip(evidence, ends, strict=True)]

    parts = zip(*(padded(evidence) for evidence, _ in batch), strict=True)
    return Evidence(*map(torch.stack, parts)), torch.stack([right for _, right in batch])


def fit_answers(ranker: Ranker, found: list[tuple[Evidence, torch.Tensor]]) -> None:
    found = sorted(found, key=lambda each: len(each[0].words))
    batches = [stacked(found[start : start + 32]) for start in range(0, len(found), 32)]

    def blurred(vectors: torch.Tensor, chance: float) -> torch.Tensor:
        """The generator knows few words, and the ranker must not lean on which ones."""
        is_kept = torch.rand(len(vectors), *[1] * (vectors.ndim - 1)) > chance
        return vectors * is_kept

    def answers(evidence, right):
        evidence = evidence._replace(
            word_vectors=blurred(evidence.word_vectors, 0.3),
            line_vectors=evidence.line_vectors.float(),
            question_vector=blurred(evidence.question_vector, 0.3),
        )
        lost = 0.0
        # Each on its own, so that their mistakes differ.
        for score, penalty in zip(ranker.scores, PENALTIES, strict=True):
            odds = score(evidence).masked_fill(~evidence.candidates.any(-1), -1e4)
            lost -= pad(odds, (0, 1)).log_softmax(-1).masked_fill(~right, -1e4).logsumexp(-1).mean()
            roles = score.word_role, score.question_role, score.line_role
            lost += penalty * sum(role.weight.square().sum() for role in roles)
        return lost

    descend(ranker, batches, answers, epochs=12, rate=8e-3)


def fit_gate(ranker: Ranker, meanings: Meanings) -> None:
    """Whether a question about a photo asks for text."""
    looks, text = WORDS["photos"]["about_looks"], WORDS["photos"]["about_text"]
    text = text + [Page(seed).shown[-1 - seed % 3].text for seed in range(60)]
    vectors = torch.from_numpy(meanings.of(looks + text))
    truth = torch.tensor([0.0] * len(looks) + [1.0] * len(text))

    def gate():
        lost = binary_cross_entropy_with_logits(ranker.about_text(vectors)[:, 0], truth)
        return lost + 5e-4 * ranker.about_text.weight.square().sum()

    descend(ranker, [()], gate, epochs=400, rate=0.1)


def save(ranker: Ranker) -> None:
    save_file({name: weight.half() for name, weight in ranker.state_dict().items()}, WEIGHTS)


if __name__ == "__main__":
    torch.manual_seed(0)
    ranker, meanings = Ranker(), Meanings()
    fit_links(ranker)
    fit_answers(ranker, examples(ranker, meanings, QUESTION_SEEDS) + field_examples(ranker, meanings))
    fit_gate(ranker, meanings)
    save(ranker)
