"""Measure plans on the held-out third of the wordings, and on the conversations in turns.jsonl.

python -m benchmarks.wordings.fit --hold-out part.safetensors
python -m benchmarks.wordings --weights part.safetensors

The model is the embedded one, or the server that SITU_BASE_URL names.
"""

import argparse
import json
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.reply_cache import with_cached_replies
from benchmarks.wordings.labelled import Wording, load_wordings
from situ_agent import VisionModel
from situ_agent.background import run_sync
from situ_agent.models import Reply, Request
from situ_agent.planning.tagged import tagged_plan
from situ_agent.planning.tagger import Tagger
from situ_agent.planning.turn import Turn
from situ_agent.planning.written import written_plan
from situ_agent.results import Plan

Planner = Callable[[Turn], Awaitable[Plan]]


def checks_of_wording(wording: Wording, plan: Plan) -> Iterator[tuple[str, bool]]:
    kinds = ["detail" if intent == "trouble" else intent for intent in wording.intents]
    if len(kinds) > 1:
        yield "two questions, both kinds right", [part.kind for part in (plan, *plan.also)] == kinds
        return
    is_english = wording.language == "en"
    for group in ("all", "English" if is_english else "other languages", kinds[0]):
        yield f"kind right: {group}", plan.kind == kinds[0]
    yield "one question stays one", not plan.also
    yield "not doubtful", not plan.is_doubtful
    if kinds[0] != "chat":
        yield "a question is not taken for chat", plan.kind != "chat"
    if kinds[0] == "detail":
        yield "a detail is not taken for a sure scene", plan.kind != "scene" or plan.is_doubtful
    if not is_english and kinds[0] != "chat":
        yield "put into English", plan.question != wording.text
    if is_english and "follows" not in wording.flags and (named := wording.words("thing", "reference")):
        group = "relation, in order" if kinds[0] == "relation" else "things"
        if not wording.words("field"):
            yield f"targets exact: {group}", plan.targets == named
            yield f"targets overlap: {group}", _overlap(plan.targets, named)


def _overlap(targets: list[str], named: list[str]) -> bool:
    """Whether each target is the labelled words, with some more or some fewer."""
    return len(targets) == len(named) and all(a in b or b in a for a, b in zip(targets, named, strict=True))


def is_right(plan: Plan, right: dict[str, Any]) -> bool:
    """Check a plan against a line of turns.jsonl. In `targets`, | separates words that are as good."""
    question, wanted = plan.question.lower(), right.get("targets")
    has_targets = not wanted or (
        len(wanted) == len(plan.targets)
        and all(
            any(word in target for word in words.split("|"))
            for words, target in zip(wanted, plan.targets, strict=True)
        )
    )
    return (
        has_targets
        and [part.kind for part in (plan, *plan.also)] == right["kinds"]
        and all(word.lower() in question for word in right.get("says", []))
        and not any(word.lower() in question for word in right.get("never_says", []))
        and plan.images == right.get("images", [])
        and plan.asks_which_image == right.get("asks_which_image", False)
    )


async def measure(planner: Planner, shows_misses: bool) -> None:
    outcomes: defaultdict[str, list[bool]] = defaultdict(list)
    seconds: defaultdict[str, list[float]] = defaultdict(list)

    def record(turn: Turn, plan: Plan, checks: list[tuple[str, bool]]) -> None:
        for name, passed in checks:
            outcomes[name].append(passed)
        if shows_misses and (missed := [name for name, passed in checks if not passed]):
            print(f"{missed[0]}: {turn.question} -> {plan.model_dump(exclude_defaults=True)}")

    for wording in load_wordings():
        # "And the van?" has no kind without a conversation.
        if wording.is_held_out and wording.label != "same":
            turn, start = Turn(wording.text), time.process_time()
            plan = await planner(turn)
            seconds["English" if wording.language == "en" else "other"].append(time.process_time() - start)
            record(turn, plan, list(checks_of_wording(wording, plan)))
    for line in Path(__file__).with_name("turns.jsonl").read_text(encoding="utf-8").splitlines():
        case = json.loads(line)
        plan = await planner(turn := Turn(**case["turn"]))
        record(turn, plan, [(f"whole plan right: {case['topic']}", is_right(plan, case["right"]))])

    for name, passed in sorted(outcomes.items()):
        print(f"{name:45} {sum(passed):4} of {len(passed):4} {sum(passed) / len(passed):7.1%}")
    for language, spent in seconds.items():
        print(f"CPU seconds a plan, {language}: {sum(spent) / len(spent):.2f}")


async def main(arguments: argparse.Namespace) -> None:
    model = VisionModel.from_environment()
    await model.ready()
    if arguments.cache:
        with_cached_replies(model, arguments.cache)
    if model.family.is_small and not arguments.weights:
        raise SystemExit(
            "The shipped tagger was fitted on every wording. Give --weights from fit --hold-out."
        )
    tagger = Tagger(arguments.weights) if model.family.is_small else None

    async def send(_: str, request: Request) -> Reply:
        async with model.slots:
            return await model.complete(request)

    async def planner(turn: Turn) -> Plan:
        return turn.validated(await (tagged_plan(turn, send, tagger) if tagger else written_plan(turn, send)))

    await measure(planner, arguments.misses)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--weights", type=Path, help="a tagger that was fitted with --hold-out")
    parser.add_argument("--cache", help="a folder for the model's replies; times then mean nothing")
    parser.add_argument("--misses", action="store_true", help="print each plan that fails a check")
    run_sync(main(parser.parse_args()))
