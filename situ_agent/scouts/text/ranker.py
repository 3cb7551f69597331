"""The fitted score: which lines label which, and which line answers a question.

`python -m benchmarks.documents.fit` fits the weights, on generated pages.
"""

from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import pad, softplus

from situ_agent.scouts.text.layout import LINE_FEATURES, PAIR_FEATURES, TRAITS
from situ_agent.scouts.text.meanings import WIDTH

WEIGHTS = Path(__file__).with_name("ranker.safetensors")
LINKS = LABEL, CONTEXT, CONTINUATION = range(3)
"""How a line bears on a value: it names it, singles it out as the rest of a row does, or continues it."""
MATCH_FEATURES, WORD_FEATURES, CANDIDATE_FEATURES = 12, 10, TRAITS + 22


class Evidence(NamedTuple):
    """How one question fits each line of a page. The fitting script adds a first axis of questions."""

    matches: Tensor
    """Lines x words of the question: how well the line, its labels and its context match the word."""
    words: Tensor
    """For each word: its rarity, and how well the page matches it anywhere. All zero for padding."""
    word_vectors: Tensor
    candidates: Tensor
    """For each line: its traits, and how it fits the question as a whole."""
    line_vectors: Tensor
    """For each line: its own vector, then that of its labels."""
    question_vector: Tensor


def _layers(*widths: int) -> nn.Sequential:
    steps = [step for sizes in pairwise(widths) for step in (nn.Linear(*sizes), nn.ReLU())]
    return nn.Sequential(*steps[:-1])


class Score(nn.Module):
    """For each line, the log odds that it holds the answer, against the page not showing it."""

    def __init__(self) -> None:
        super().__init__()
        self.word_role, self.question_role = nn.Linear(WIDTH, 2), nn.Linear(WIDTH, 32)
        self.line_role, self.traits_role = nn.Linear(2 * WIDTH, 32), nn.Linear(TRAITS, 32)

    def forward(self, evidence: Evidence) -> Tensor:
        matches, words, word_vectors, candidates, line_vectors, question_vector = evidence
        is_word = words.any(-1, keepdim=True).unsqueeze(-3)
        words = torch.cat([words, self.word_role(word_vectors)], -1).unsqueeze(-3)
        # Whether the line is the kind of thing asked for, such as a date for "when", or VAT for "tax".
        kind = self.line_role(line_vectors) + self.traits_role(candidates[..., :TRAITS])
        suits: Tensor = (kind * self.question_role(question_vector).unsqueeze(-2)).sum(-1)
        return suits + self.fit(matches, words, is_word, candidates)

    def fit(self, matches: Tensor, words: Tensor, is_word: Tensor, candidates: Tensor) -> Tensor:
        raise NotImplementedError


class FreeScore(Score):
    """A plain network. It fits generated pages best, and is erratic on pages unlike them."""

    def __init__(self) -> None:
        super().__init__()
        self.word = _layers(MATCH_FEATURES + WORD_FEATURES + 2, 48, 24, 16)
        self.candidate = _layers(16 + CANDIDATE_FEATURES, 64, 24, 1)

    def fit(self, matches: Tensor, words: Tensor, is_word: Tensor, candidates: Tensor) -> Tensor:
        each_word = self.word(torch.cat([matches, words.expand(*matches.shape[:-1], -1)], -1))
        odds: Tensor = self.candidate(torch.cat([(each_word * is_word).sum(-2), candidates], -1))
        return odds[..., 0]


class CoverageScore(Score):
    """Adds up the importance of the question's words that a line and its labels account for."""

    def __init__(self) -> None:
        super().__init__()
        self.likeness = nn.Parameter(torch.full((6,), -1.0))
        self.place = nn.Parameter(torch.tensor([0.0, 1.0, 0.0]))
        self.word = _layers(WORD_FEATURES + 2, 16, 2)
        self.candidate = _layers(CANDIDATE_FEATURES + 3, 16, 1)
        self.prior = nn.Linear(CANDIDATE_FEATURES, 1)

    def fit(self, matches: Tensor, words: Tensor, is_word: Tensor, candidates: Tensor) -> Tensor:
        importance, cost = (3 * softplus(self.word(words)) * is_word).unbind(-1)
        by_place = torch.unflatten(matches[..., :9], -1, (3, 3))  # In the line, its labels, its context.
        found = 1 - torch.exp(-torch.cat([by_place, by_place**3], -1) @ softplus(self.likeness))
        anywhere = 1 - (1 - found * self.place.sigmoid()).prod(-1)
        shares = (found * importance[..., None]).sum(-2) / (importance.sum(-1, keepdim=True) + 1)
        rest: Tensor = self.candidate(torch.cat([candidates, 3 * shares], -1)) + self.prior(candidates)
        return (importance * anywhere - cost).sum(-1) + rest[..., 0]


class Ranker(nn.Module):
    """Small networks over shapes, distances and similarities. They hold no word of any language."""

    def __init__(self) -> None:
        super().__init__()
        self.as_value, self.as_label = _layers(LINE_FEATURES, 32, 12), _layers(LINE_FEATURES, 32, 12)
        self.link = _layers(PAIR_FEATURES + 24, 96, 48, len(LINKS))
        self.scores = nn.ModuleList([FreeScore(), CoverageScore(), FreeScore(), CoverageScore()])
        self.about_text = nn.Linear(WIDTH, 1)

    @staticmethod
    def fitted() -> "Ranker":
        ranker = Ranker()
        ranker.load_state_dict(load_file(WEIGHTS))
        return ranker.eval().requires_grad_(False)

    def links(self, lines: Tensor, pairs: Tensor, geometry: Tensor) -> Tensor:
        """For each pair, the log odds of each of LINKS."""
        both = self.as_value(lines)[pairs[0]], self.as_label(lines)[pairs[1]]
        odds: Tensor = self.link(torch.cat([geometry, *both], -1))
        return odds

    def chances(self, evidence: Evidence) -> Tensor:
        """For each line, the chance that it holds the answer. The rest is the chance that none does."""
        odds = torch.stack([score(evidence) for score in self.scores]).mean(0)
        return pad(odds, (0, 1)).softmax(0)[:-1]
