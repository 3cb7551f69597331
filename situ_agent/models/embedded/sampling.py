"""Writing one completion, a token at a time, from the model's logits."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from situ_agent.replies.messages import Completion, Position, Request


class Rules(NamedTuple):
    """What all samples of one request are held to."""

    request: Request
    max_tokens: int
    """The request's, or fewer where the model's context ends sooner."""
    end_tokens: Sequence[int]
    choices: Sequence[list[int]]
    """The tokens of each text that may be said. Empty allows any text."""
    gap: str
    """The space that was put before each choice, and is no part of the reply."""


class Sampler:
    """Logprobs are as vLLM gives them: before temperature, and renormalised over the allowed tokens."""

    def __init__(self, rules: Rules, tokenizer: Any, seed: int) -> None:
        self._rules, self._tokenizer = rules, tokenizer
        self._dice = torch.Generator().manual_seed(seed)
        self.tokens: list[int] = []
        self._positions: list[Position] = []

    @property
    def is_done(self) -> bool:
        return self._has_ended or len(self.tokens) >= self._rules.max_tokens

    @property
    def _has_ended(self) -> bool:
        return bool(self.tokens) and self.tokens[-1] in self._rules.end_tokens

    def pick(self, logits: torch.Tensor) -> None:
        """Add the next token. Once a single choice is left, add all of it: the model has no say any more."""
        if not self._rules.choices:
            self._draw(logits, range(len(logits)))
            return
        allowed = sorted({token for rest in self._rests() for token in rest[:1] or self._rules.end_tokens})
        self._draw(logits[allowed], allowed)
        if len(rests := self._rests()) == 1:
            for token in (*rests[0], self._rules.end_tokens[0]):
                if not self.is_done:
                    self._draw(torch.zeros(1), [token])

    def completion(self) -> Completion:
        text = self._tokenizer.decode(self.tokens, skip_special_tokens=True).removeprefix(self._rules.gap)
        return Completion(text, tuple(self._positions), cut_off=not self._has_ended)

    def _rests(self) -> list[list[int]]:
        """What is left to say of each choice that begins with the tokens so far."""
        said = len(self.tokens)
        return [choice[said:] for choice in self._rules.choices if choice[:said] == self.tokens]

    def _draw(self, logits: torch.Tensor, tokens: Sequence[int]) -> None:
        request, logprobs = self._rules.request, logits.log_softmax(-1)
        if request.temperature:
            drawn = int(
                torch.multinomial((logits / request.temperature).softmax(-1), 1, generator=self._dice)
            )
        else:
            drawn = int(logits.argmax())
        best = logprobs.topk(min(request.top_logprobs, len(tokens))).indices.tolist()
        rivals = tuple((self._spell(tokens[at]), float(logprobs[at])) for at in best)
        self._positions.append(Position(self._spell(tokens[drawn]), float(logprobs[drawn]), rivals))
        self.tokens.append(tokens[drawn])

    def _spell(self, token: int) -> str:
        text: str = self._tokenizer.decode([token])
        return text if self.tokens else text.removeprefix(self._rules.gap)
