"""How often the model writes a sentence that passes its check, and how it classes replies.

python -m benchmarks.replies OPEN_QUESTIONS.jsonl ...
"""

import asyncio
import json
import sys
import time
from collections import Counter
from pathlib import Path

from situ_agent import VisionModel
from situ_agent.agents.phrasing import brief, phrase
from situ_agent.background import run_sync
from situ_agent.models import Reply, Request
from situ_agent.replies.answers import spoken_part
from situ_agent.replies.verdicts import read_verdict, verdict_request
from situ_agent.results import Result

# Model-labelled: a question, an answer to it, and a reply that is no answer.
REPLIES = [
    ("What colour is the awning?", "Green with white stripes.", "I don't see an awning."),
    ("What does the banner say?", "Welcome home, Sam", "The writing is too small to read."),
    ("What is the error message?", "Permission denied for this user.", "No error message is visible."),
    ("Who is the supplier?", "North Star Trading", "The supplier is not listed."),
    ("What is on the plate?", "Fish and chips.", "It is not possible to tell."),
    ("What is the order's state?", "Out for delivery.", "I'm unable to help with this request."),
    ("Where is the bicycle?", "Next to the gate.", "There are no bicycles in the photo."),
    ("What does the door sign say?", "Please do not disturb.", "Sorry, I can't make it out."),
    ("Was hält der Mann?", "Einen roten Schirm.", "Das kann ich nicht sehen."),
    ("Que dit le panneau ?", "Sortie de secours.", "Le texte est illisible."),
    ("¿Qué lleva la niña?", "Un vestido azul.", "No hay ninguna niña en la imagen."),
    ("车是什么颜色？", "深蓝色的。", "图片里看不到车。"),
]


async def measure(files: list[str]) -> None:
    model = VisionModel.from_environment()
    await model.ready()
    is_small = model.family.is_small

    async def send(name: str, request: Request) -> Reply:
        return await model.complete(request)

    lines = [line for file in files for line in (await asyncio.to_thread(Path(file).read_text)).splitlines()]
    rows = [row for row in map(json.loads, lines) if row["answer"]]
    sentences, started = 0, time.process_time()
    for row in rows:
        result = Result(answer=row["answer"], uncertainty=0, confidence=1, path="", image_size=(1, 1))
        reply = await phrase(result, said=row["question"], history=[], system="", model=model, send=send)
        sentences += reply.rstrip(".").casefold() != brief(result).casefold()
        print(f"{row['question']} -> {reply}")
    seconds = (time.process_time() - started) / max(len(rows), 1)
    print(f"{sentences} sentences of {len(rows)}; {seconds:.2f} CPU seconds each")

    verdicts: Counter[tuple[str, str | None]] = Counter()
    for question, *replies in REPLIES:
        for label, text in zip(("answer", "no answer"), replies, strict=True):
            said = await send("", verdict_request(question, text, is_small=is_small, needs_yes=False))
            verdicts[label, read_verdict(spoken_part(said.completions[0]), is_small=is_small)] += 1
    for (label, verdict), count in verdicts.items():
        print(f"{label}, classed as {verdict or 'unchecked'}: {count}")


if __name__ == "__main__":
    run_sync(measure(sys.argv[1:]))
