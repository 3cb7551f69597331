"""Decoding several prompts together: on a CPU, a step for five costs little more than a step for one."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import torch

from situ_agent.models.embedded.prefixes import Prefix, can_be_cut, joined
from situ_agent.models.embedded.sampling import Rules, Sampler
from situ_agent.replies.messages import Reply


class Prompt(NamedTuple):
    """A request whose pictures the model has seen."""

    prefix: Prefix
    tail: list[int]
    """The tokens after the prefix, which the model has yet to read."""
    rules: Rules

    @property
    def length(self) -> int:
        return self.prefix.length + len(self.tail)


class Batch:
    """Prompts of any lengths, with a row for each sample that is still being written."""

    def __init__(self, model: Any, tokenizer: Any, prompts: Sequence[Prompt]) -> None:
        self._model, self._prompts = model, prompts
        self._samplers = [
            [Sampler(prompt.rules, tokenizer, seed) for seed in range(prompt.rules.request.samples)]
            for prompt in prompts
        ]
        self._rows: list[tuple[int, Sampler]] = []
        """Each row's prompt, by its index, and its sampler."""
        self._cache: Any = None
        self._mask: torch.Tensor
        """For each row and each token in the cache: 1, or 0 for padding."""
        self._shifts = torch.tensor([[prompt.prefix.shift] for prompt in prompts], device=model.device)

    @torch.inference_mode()
    def step(self, unwanted: Collection[int] = ()) -> dict[int, Reply]:
        """Write one more token of each sample, except for the prompts at the indices `unwanted`.

        Returns:
            The replies that this step finished, by the index of their prompt.
        """
        logits = self._read_tails() if self._cache is None else self._read_last_tokens(unwanted)
        for (_, sampler), row in zip(self._rows, logits, strict=True):
            sampler.pick(row)
        return {
            index: self._reply(index)
            for index in {index for index, _ in self._rows}
            if all(sampler.is_done for sampler in self._samplers[index])
        }

    def _read_tails(self) -> torch.Tensor:
        self._cache = joined([prompt.prefix for prompt in self._prompts])
        self._mask = self._padded([[1] * prompt.prefix.length for prompt in self._prompts])
        logits = self._read([prompt.tail for prompt in self._prompts])
        self._rows = [(index, sampler) for index, group in enumerate(self._samplers) for sampler in group]
        rows = [index for index, _ in self._rows]
        self._select(rows)
        return logits[rows]

    def _read_last_tokens(self, unwanted: Collection[int]) -> torch.Tensor:
        rows = [
            row
            for row, (index, sampler) in enumerate(self._rows)
            if not (sampler.is_done or index in unwanted)
        ]
        self._rows = [self._rows[row] for row in rows]
        self._select(rows)
        return self._read([sampler.tokens[-1:] for _, sampler in self._rows])

    def _select(self, rows: list[int]) -> None:
        if rows != list(range(len(self._mask))):
            self._cache.reorder_cache(torch.tensor(rows, device=self._model.device))
            self._mask, self._shifts = self._mask[rows], self._shifts[rows]

    def _read(self, tokens: list[list[int]]) -> torch.Tensor:
        """Run the model on each row's next tokens, and give the logits after them."""
        is_real = self._padded([[1] * len(row) for row in tokens])
        self._mask = torch.cat([self._mask, is_real], 1)
        # Given no positions, Qwen would use the shift of whichever picture it saw last.
        positions = self._mask.cumsum(1)[:, -is_real.shape[1] :] - 1 + self._shifts
        output = self._model(
            input_ids=self._padded(tokens),
            attention_mask=self._attention_mask(is_real.shape[1]),
            position_ids=positions,
            cache=self._cache,
            use_cache=True,
            logits_to_keep=1,
        )
        logits: torch.Tensor = output.logits[:, -1].float().cpu()
        return logits

    def _attention_mask(self, new_tokens: int) -> torch.Tensor:
        if new_tokens > 1 or self._model.device.type != "cpu" or not can_be_cut(self._cache):
            return self._mask
        # Given the mask in its final form, transformers reads each key once for all the heads that share
        # it. After 17 tiles, that takes a third off a step.
        return self._mask[:, None, None].to(self._model.dtype).log()

    def _padded(self, rows: list[list[int]]) -> torch.Tensor:
        longest = max(map(len, rows))
        return torch.tensor([[0] * (longest - len(row)) + row for row in rows], device=self._model.device)

    def _reply(self, index: int) -> Reply:
        prompt, samplers = self._prompts[index], self._samplers[index]
        pictures = prompt.rules.request.pictures
        return Reply(
            tuple(sampler.completion() for sampler in samplers),
            prompt_tokens=prompt.length,
            completion_tokens=sum(len(sampler.tokens) for sampler in samplers),
            frame=pictures[-1].size if pictures else None,
        )
