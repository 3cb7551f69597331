"""Vectors for words and phrases, so that "Wann ist sie fällig?" finds the label "Due date"."""

import math
import re
import threading
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from cachetools import LRUCache
from numpy.typing import NDArray
from transformers import AutoModel, AutoTokenizer

from situ_agent.background import once_per_process

Floats = NDArray[np.float32]

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
"""The weights in ranker.safetensors are fitted to this model's vectors."""
WIDTH = 384
_MOST_TOKENS = 48
_BATCH = 64
_WORD = re.compile(r"[^\W_]+")
_COMPOUND = re.compile(r"[^\W_]+(?:[-.,/:][^\W_]+)*")
_NONSENSE = ("xq", "blorv", "zentak", "kulmig", "prz", "ofnung", "Tavrel", "wiksa", "gnu tes", "Drummat")
"""The encoder gives all words that it does not know much the same vector, which then resembles everything."""
_LEAST_LENGTH = 0.6
"""A vector that is shorter than this without that direction is mostly unknown, and stays short."""
_UNSPACED = re.compile(r"([\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]+)")
"""Thai, Lao, Japanese and Chinese put no spaces between words."""


@once_per_process
def pretrained() -> tuple[Any, Any, threading.Lock]:
    """The tokenizer and the model, loaded once for all who use them, and a lock to hold while tokenizing."""
    return AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL).eval(), threading.Lock()


class Meanings:
    """A multilingual sentence encoder that remembers recent phrases. Several threads may share one."""

    def __init__(self) -> None:
        self._tokenizer, self._model, self._lock = pretrained()
        with self._lock:
            unknown = self._encode(list(_NONSENSE)).mean(0)
        self._unknown = unknown / np.linalg.norm(unknown)
        self.known: LRUCache[str, Floats] = LRUCache(8192)

    def words(self, text: str) -> list[str]:
        """The words of a text, in their own case. A code or a number, such as "W-2" or "1,200.50", is one."""
        words = []
        for number, run in enumerate(_UNSPACED.split(unicodedata.normalize("NFKC", text))):
            if number % 2:
                with self._lock:
                    run = " ".join(self._tokenizer.tokenize(run))
            for compound in _COMPOUND.findall(run):
                words += [compound] if any(map(str.isdigit, compound)) else _WORD.findall(compound)
        return words

    def rarity(self, word: str) -> float:
        """From 0 for "the" to about 1 for a name. The vocabulary lists common pieces first."""
        with self._lock:
            pieces = self._tokenizer.encode(word, add_special_tokens=False)
        return min(sum(math.log(piece + 1) for piece in pieces) / 25, 1.0)

    def of(self, phrases: Sequence[str]) -> Floats:
        """One vector for each. Digits count alike, so that a table of numbers costs little."""
        # The encoder knows "Rechnung" but not "rechnung", and few words in capitals.
        keys = [re.sub(r"\d", "1", each.title() if each.isupper() else each) for each in phrases]
        with self._lock:
            found = {key: self.known[key] for key in keys if key in self.known}
            new = sorted(set(keys) - found.keys(), key=lambda key: (len(key), key))
            for start in range(0, len(new), _BATCH):
                batch = new[start : start + _BATCH]
                found.update(zip(batch, self._encode(batch), strict=True))
            self.known.update(found)
        vectors = np.array([found[key] for key in keys], np.float32).reshape(-1, WIDTH)
        vectors -= np.outer(vectors @ self._unknown, self._unknown)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(_LEAST_LENGTH)
        return vectors

    @torch.inference_mode()
    def _encode(self, phrases: list[str]) -> Floats:
        tokens = self._tokenizer(
            phrases, padding=True, truncation=True, max_length=_MOST_TOKENS, return_tensors="pt"
        )
        states = self._model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]
        vectors: Floats = torch.nn.functional.normalize(states.sum(1)).numpy()
        return vectors


meanings = once_per_process(Meanings)
