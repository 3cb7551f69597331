"""Fit the tagger to the wordings. It takes a few minutes on one core.

python -m benchmarks.wordings.fit                              # all of them: the weights that ship
python -m benchmarks.wordings.fit --hold-out part.safetensors  # two thirds, to measure on the rest
"""

import argparse
import random
from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from benchmarks.wordings.labelled import Variations, Wording, load_wordings
from situ_agent.planning.parse import FLAGS, INTENTS, ROLES, split_words
from situ_agent.planning.tagger import WEIGHTS, Logits, Tagger

EPOCHS = 10
BATCH = 32
LEARNING_RATES = {"head": 4e-3, "adapters": 2e-3}
_NO_LABEL = -100


def fit(wordings: list[Wording], weights: Path) -> None:
    torch.manual_seed(0)
    tagger, batches = Tagger(weights=None), list(_batches(wordings))
    fitted = tagger.fitted.train()
    groups = [{"params": fitted[part].parameters()} for part in LEARNING_RATES]
    optimizer = torch.optim.AdamW(groups, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, list(LEARNING_RATES.values()), total_steps=len(batches), pct_start=0.15
    )
    for batch in batches:
        with torch.autocast("cpu", torch.bfloat16):
            logits = tagger.logits([wording.text for wording in batch])
        optimizer.zero_grad()
        _loss(logits, batch).backward()
        torch.nn.utils.clip_grad_norm_(fitted.parameters(), 1)
        optimizer.step()
        schedule.step()
    save_file({name: tensor.half() for name, tensor in fitted.state_dict().items()}, weights)


def _batches(wordings: list[Wording]) -> Iterator[list[Wording]]:
    """New variations in each epoch. A batch has texts of about one length, which saves padding."""
    variations, shuffler = Variations(wordings), random.Random(0)
    messages = [wording for wording in wordings if not wording.is_piece]
    for _ in range(EPOCHS):
        varied = [wording if shuffler.random() < 0.2 else variations.of(wording) for wording in messages]
        varied.sort(key=lambda wording: len(wording.text.encode()) + shuffler.uniform(0, 15))
        batches = [varied[first : first + BATCH] for first in range(0, len(varied), BATCH)]
        yield from shuffler.sample(batches, len(batches))


def _loss(logits: Logits, batch: list[Wording]) -> Tensor:
    # Two questions are parsed again one by one, so their joint intent is never used.
    intents = [INTENTS.index(each.intents[0]) if len(each.intents) == 1 else _NO_LABEL for each in batch]
    flags = [[float(flag in each.flags) for flag in FLAGS] for each in batch]
    roles, starts = torch.full(logits.starts.shape, _NO_LABEL), torch.zeros(logits.starts.shape)
    for row, wording in enumerate(batch):
        for column, word in enumerate(split_words(wording.text)):
            roles[row, column] = ROLES.index("other")
            for name, span in wording.marks():
                if name == "|" and word.start == span.start:
                    starts[row, column] = 1
                elif span.start <= word.start < span.end:
                    roles[row, column] = ROLES.index("image" if name in FLAGS else name)
    is_word = roles != _NO_LABEL
    # Flags and starts are rare, so their mean loss is small. The factors give them a say.
    return (
        cross_entropy(logits.intents, torch.tensor(intents), label_smoothing=0.02).nan_to_num()
        + 2 * cross_entropy(logits.roles[is_word], roles[is_word])
        + 5 * binary_cross_entropy_with_logits(logits.flags, torch.tensor(flags))
        + 10 * binary_cross_entropy_with_logits(logits.starts[is_word], starts[is_word])
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--hold-out", type=Path, metavar="FILE", help="leave a third out, and write to FILE")
    file = parser.parse_args().hold_out
    fit([wording for wording in load_wordings() if not (file and wording.is_held_out)], file or WEIGHTS)
