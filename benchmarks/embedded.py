"""The embedded model against a plain transformers `generate` loop over the same requests."""

import sys

import torch

from benchmarks.harness import EXAMPLE, print_table, seconds
from situ_agent import Situ, VisionModel
from situ_agent.background import run_sync
from situ_agent.models import Request
from situ_agent.models.base import DEFAULT_EMBEDDED_MODEL
from situ_agent.models.embedded.engine import Engine

FIRST, FOLLOW_UP = "What is stuck in the top of the wine bottle?", "What colour is the drum?"


def generate_each(engine: Engine, requests: list[Request]) -> None:
    """With the same tiles as ours; the processor's own default would make 17 of every picture."""
    for request in requests:
        inputs = engine.inputs(engine.template(request), [request.pictures])
        with torch.inference_mode():
            engine.model.generate(**inputs, max_new_tokens=request.max_tokens, do_sample=False)


def main(name: str = DEFAULT_EMBEDDED_MODEL) -> None:
    model, requests = VisionModel.embedded(name), []
    complete = model.complete
    model.complete = lambda request: requests.append(request) or complete(request)
    loading = seconds(lambda: run_sync(model.ready()))
    situ = Situ(model)
    first = seconds(lambda: situ.ask(EXAMPLE, FIRST))
    asked = list(requests)
    follow_up = seconds(lambda: situ.ask(EXAMPLE, FOLLOW_UP))
    plain_engine = Engine(name, None, exact=True)
    plain = seconds(lambda: generate_each(plain_engine, asked))
    times = {
        "first question": first,
        "follow-up": follow_up,
        f"`generate` on the first's {len(asked)} requests": plain,
    }
    print_table(
        ["work", "seconds", "× first"], ([work, round(time), time / first] for work, time in times.items())
    )
    print(f"Loading: {loading:.0f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
