"""A plan that the vision-language model writes itself, as JSON, in one request."""

import json
from functools import cache
from typing import Any, get_args

from situ_agent.planning.turn import RECENT_TURNS, Send, Turn
from situ_agent.prompting import prompt
from situ_agent.replies.messages import JsonSchema, Request
from situ_agent.results.plan import Kind, Plan

_MAX_TOKENS = 400
"""Room for four questions. A reply that is cut off gives a doubtful plan."""
_QUOTED_CHARS = 300
"""How much of an earlier message or an option is shown: enough to tell what it is about."""


def _object_of(**fields: Any) -> dict[str, Any]:
    # Strict servers want every field required, and no others allowed.
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


_QUESTION_FIELDS = {
    "kind": {"type": "string", "enum": get_args(Kind)},
    "question": {"type": "string"},
    "targets": {"type": "array", "items": {"type": "string"}},
    "images": {"type": "array", "items": {"type": "integer"}},
}
_PLAN_FIELDS = _QUESTION_FIELDS | {
    "asks_which_image": {"type": "boolean"},
    "also": {"type": "array", "items": _object_of(**_QUESTION_FIELDS)},
}
_SCHEMA = JsonSchema("plan", json.dumps(_object_of(**_PLAN_FIELDS)))


async def written_plan(turn: Turn, send: Send) -> Plan:
    """Ask the model for the plan."""
    request = Request(
        _describe(turn),
        turns=_examples(),
        system=prompt("plan"),
        schema=_SCHEMA,
        max_tokens=_MAX_TOKENS,
        logprobs=False,
    )
    reply = await send("plan", request)
    return _read(reply.completions[0].text) or turn.in_doubt()


def _describe(turn: Turn) -> str:
    context = [
        prompt("plan_earlier", asked=_quoted(asked), answered=_quoted(answered))
        for asked, answered in turn.history[-RECENT_TURNS:]
    ]
    if turn.options:
        context.append(prompt("plan_options", options=", ".join(map(_quoted, turn.options))))
    if turn.must_look:
        context.append(prompt("plan_must_look"))
    return prompt(
        "plan_turn",
        images=str(turn.images),
        latest=str(turn.latest_images),
        context="".join(f"{line}\n" for line in context),
        question=" ".join(turn.question.split()),
    )


def _quoted(text: str) -> str:
    return json.dumps(text[:_QUOTED_CHARS], ensure_ascii=False)


@cache
def _examples() -> tuple[tuple[str, str], ...]:
    """Worked examples as earlier chat turns, which teach the format where a server takes no schema."""
    turns = []
    for example in map(json.loads, prompt("plan_examples").splitlines()):
        plan = Plan.model_validate(example.pop("plan"))
        fields = plan.model_dump(include=set(_PLAN_FIELDS))
        fields["also"] = [further.model_dump(include=set(_QUESTION_FIELDS)) for further in plan.also]
        turns.append((_describe(Turn(**example)), json.dumps(fields, ensure_ascii=False)))
    return tuple(turns)


def _read(reply: str) -> Plan | None:
    """The JSON object in a reply, which may have prose or a code fence around it."""
    try:
        fields, _ = json.JSONDecoder().raw_decode(reply, reply.index("{"))
        plan = Plan.model_validate({name: value for name, value in fields.items() if value is not None})
    except ValueError:
        return None
    return plan if "kind" in plan.model_fields_set else None
