"""A small multilingual text encoder, fitted to turn a message into a `Parse`."""

from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from situ_agent.planning.parse import FLAGS, INTENTS, ROLES, Parse, split_words
from situ_agent.scouts.text.meanings import pretrained

WEIGHTS = Path(__file__).with_name("tagger.safetensors")
"""Written by `python -m benchmarks.wordings.fit`."""

_LAYERS = (4, 8, 12)
"""The early layers keep the grammar, and the last is the most alike across languages."""
_WIDTH = 96
_RANK = 8


class Logits(NamedTuple):
    intents: Tensor
    flags: Tensor
    roles: Tensor
    starts: Tensor
    """For each word, whether a further question starts at it."""


class Head(nn.Module):
    """A recurrent layer over word vectors, with outputs for the message and for each word."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.narrow = nn.Sequential(nn.Dropout(0.2), nn.Linear(features, _WIDTH), nn.GELU(), nn.Dropout(0.2))
        self.context = nn.GRU(_WIDTH, _WIDTH // 2, batch_first=True, bidirectional=True)
        self.of_word = nn.Linear(2 * _WIDTH, len(ROLES) + 1)
        self.of_message = nn.Sequential(nn.Dropout(0.2), nn.Linear(4 * _WIDTH, len(INTENTS) + len(FLAGS)))

    def forward(self, vectors: list[Tensor]) -> Logits:
        lengths = torch.tensor([len(rows) for rows in vectors])
        words = pad_sequence(list(self.narrow(torch.cat(vectors)).split(lengths.tolist())), batch_first=True)
        packed, _ = self.context(pack_padded_sequence(words, lengths, batch_first=True, enforce_sorted=False))
        words = torch.cat([words, pad_packed_sequence(packed, batch_first=True)[0]], dim=-1)
        is_padding = torch.arange(words.shape[1]) >= lengths[:, None]
        strongest = words.masked_fill(is_padding[..., None], -torch.inf).amax(1)
        message = self.of_message(torch.cat([strongest, words.sum(1) / lengths[:, None]], dim=-1))
        word = self.of_word(words[:, 1:])
        return Logits(message[:, : len(INTENTS)], message[:, len(INTENTS) :], word[..., :-1], word[..., -1])


class Tagger:
    """The pretrained encoder, with low-rank adapters on its linear layers and a `Head` on top.

    Args:
        weights: The file that holds `fitted`. None starts from random ones, for fitting.
    """

    def __init__(self, weights: Path | None = WEIGHTS) -> None:
        self._tokenizer, self._pretrained, self._tokenizing = pretrained()
        # The text scout uses the same encoder, so the adapters go on a copy that shares its weights.
        shared = {id(weight): weight for weight in self._pretrained.parameters()}
        self._encoder = deepcopy(self._pretrained, shared).requires_grad_(False)
        adapters = nn.ModuleList()
        for layer in self._encoder.encoder.modules():
            if isinstance(layer, nn.Linear):
                down = nn.Linear(layer.in_features, _RANK, bias=False)
                up = nn.Linear(_RANK, layer.out_features, bias=False)
                nn.init.zeros_(up.weight)
                adapters.append(nn.Sequential(down, up))
                layer.register_forward_hook(partial(_adapt, adapters[-1]))
        head = Head(self._encoder.config.hidden_size * len(_LAYERS))
        self.fitted = nn.ModuleDict({"adapters": adapters, "head": head}).eval()
        """Everything that is not pretrained."""
        if weights:
            self.fitted.load_state_dict(load_file(weights))

    @torch.no_grad()
    def parse(self, text: str) -> Parse:
        logits = self.logits([text])
        certainty, intent = logits.intents[0].softmax(-1).max(0)
        starts = zip(split_words(text), logits.starts[0], strict=True)
        return Parse(
            text=text,
            intent=INTENTS[intent],
            certainty=float(certainty),
            flags=frozenset(flag for flag, odds in zip(FLAGS, logits.flags[0], strict=True) if odds > 0),
            roles=[dict(zip(ROLES, row, strict=True)) for row in logits.roles[0].softmax(-1).tolist()],
            next_question=next((word.start for word, odds in starts if odds > 0 and word.start), None),
        )

    @torch.no_grad()
    def similarity(self, one: str, other: str) -> float:
        """The cosine of two texts' pretrained embeddings: near 1 where they mean the same in any language."""
        first, second = (self._pretrained(**self._tokens([text])).last_hidden_state for text in (one, other))
        return float(torch.cosine_similarity(first.mean(1), second.mean(1)))

    def logits(self, texts: Sequence[str]) -> Logits:
        batch = self._tokens(texts, return_offsets_mapping=True)
        offsets = batch.pop("offset_mapping")
        layers = self._encoder(**batch, output_hidden_states=True).hidden_states
        states = torch.cat([layers[layer] for layer in _LAYERS], dim=-1)
        with torch.autocast("cpu", enabled=False):
            logits: Logits = self.fitted["head"](list(map(_word_vectors, texts, offsets, states.float())))
        return logits

    def _tokens(self, texts: Sequence[str], **extras: bool) -> dict[str, Tensor]:
        with self._tokenizing:
            return dict(
                self._tokenizer(list(texts), padding=True, truncation=True, return_tensors="pt", **extras)
            )


def _adapt(adapter: nn.Module, _: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    change: Tensor = adapter(*inputs)
    return output + change


def _word_vectors(text: str, tokens: Tensor, states: Tensor) -> Tensor:
    """The start token's state, and then for each word the mean state of the tokens that overlap it."""
    words = torch.tensor(split_words(text)).reshape(-1, 2)
    overlaps = (tokens[:, 0] < words[:, 1:]) & (tokens[:, 1] > words[:, :1])
    shares = overlaps / overlaps.sum(1, keepdim=True).clamp(min=1)
    return torch.cat([states[:1], shares @ states])
