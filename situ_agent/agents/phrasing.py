"""A result as a reply for a person: a sentence that is checked against the result, or the bare answer."""

import re
from collections.abc import Sequence
from contextlib import suppress

from situ_agent.errors import SituError, Unusable
from situ_agent.models import Request, VisionModel
from situ_agent.planning import Send
from situ_agent.prompting import prompt
from situ_agent.replies.answers import spoken_part
from situ_agent.replies.loops import loops
from situ_agent.replies.words import holds, quoted, words_of
from situ_agent.results import Result

_SMALL_TALK = "Happy to help. Ask me anything about an image."
_TURNS_SHOWN, _CHARS_A_TURN = 3, 400
"""Enough of the conversation to show its language and tone."""
_REPLY_TOKENS = 256
"""Beside the room for the values themselves."""
_SMALL_REPLY_TOKENS = 48
_SMALL_LONGEST_VALUE = 8
"""In words. A longer answer is a sentence already."""

_LETTER_TEMPLATE = re.compile(r"\b\w{1,20}: ?(?=\$LETTER)")

_EXAMPLES = [line.split(" | ") for line in prompt("phrase_small_examples").splitlines()]
_EXAMPLE_TURNS = tuple(
    (prompt("phrase_small", question=question, answer=answer), sentence)
    for question, answer, sentence in _EXAMPLES
)
_LINKING_WORDS = {
    word
    for question, answer, sentence in _EXAMPLES
    for word in set(words_of(sentence)) - set(words_of(f"{question} {answer}"))
}
"""What the examples add to a question and its answer to make a sentence."""


def brief(result: Result) -> str:
    """The bare answer, or a fixed English sentence where the result is unsure or found nothing.

    Args:
        result: The result of one turn.

    Returns:
        The reply, such as "blue" or "I'm not sure. My best guess: blue".
    """
    if any(part.status != "answered" for part in result.parts):
        return "\n".join(f"{_question(part, '')} {brief(part)}".strip() for part in result.parts)
    if result.is_small_talk:
        return result.answer or _SMALL_TALK
    if result.status == "not_found":
        return "I could not find that in the image."
    if result.status == "unsure":
        guess = f"My best guess: {result.answer}" if result.answer else "I could not make that out."
        return f"I'm not sure. {guess}"
    return result.answer


async def phrase(
    result: Result,
    *,
    said: str,
    history: Sequence[tuple[str, str]],
    system: str,
    model: VisionModel,
    send: Send,
) -> str:
    """The result as a sentence, in the user's language and as the system message asks.

    A sentence that loses the answer or the doubt, and a failed request, give `brief(result)` instead.

    Args:
        result: The result of the turn.
        said: The user's own words.
        history: Earlier user and assistant texts, in pairs.
        system: The conversation's system message, or "".
        model: The model that `send` reaches. It must be ready.
        send: Sends a request that has no images.

    Returns:
        The reply, such as "The invoice is due on 14 Dec 2026."
    """
    if result.choice and (template := _LETTER_TEMPLATE.search(f"{system}\n{said}")):
        line = template[0] + result.choice
        return line if result.status == "answered" else f"{brief(result)}\n{line}"
    # Copied text is its own reply, and writing it twice would double the wait.
    if result.plan and result.plan.kind == "transcribe" and not system:
        return brief(result)
    with suppress(SituError):
        if model.family.is_small:
            return await _by_small_model(result, said, system, send)
        return await _by_capable_model(result, said, history, system, send)
    return _fallback(result)


def _fallback(result: Result) -> str:
    """A message with lettered options often asks for the letter."""
    return brief(result.model_copy(update={"answer": _value(result)}))


async def _by_capable_model(
    result: Result, said: str, history: Sequence[tuple[str, str]], system: str, send: Send
) -> str:
    parts = [] if result.is_small_talk else result.parts or [result]
    findings = "\n".join(_finding(part, said) for part in parts)
    request = Request(
        prompt("phrase", said=said, findings=findings) if parts else prompt("phrase_chat", said=said),
        turns=tuple((user[:_CHARS_A_TURN], own[:_CHARS_A_TURN]) for user, own in history[-_TURNS_SHOWN:]),
        system=system,
        max_tokens=_REPLY_TOKENS + sum(len(part.answer) for part in parts),
        logprobs=False,
    )
    draft = await _text(send, "phrase", request)
    is_letter = bool(result.choice) and words_of(draft) == words_of(result.choice or "")
    if all(part.status == "answered" and (is_letter or holds(draft, part.answer)) for part in parts):
        return draft
    # A word may have been translated, which only a model can tell. A number must stand as it is.
    values = [word for part in parts if part.status != "not_found" for word in words_of(part.answer)]
    if not {word for word in values if word[-1].isdigit()} <= set(words_of(draft)):
        raise Unusable("The sentence changed a number.")
    question = prompt("phrase_check", said=quoted(said), findings=findings, draft=quoted(draft))
    check = Request(question, choices=("true", "false"), max_tokens=4, logprobs=False)
    if words_of(await _text(send, "check_phrase", check)) != ["true"]:
        raise Unusable("The sentence does not convey the result.")
    return draft


async def _by_small_model(result: Result, said: str, system: str, send: Send) -> str:
    """A small model can join a question and its answer, but invents facts when it does more."""
    if result.parts:
        sentences = [
            await _by_small_model(part, _question(part, said), system, send) for part in result.parts
        ]
        return "\n".join(sentences)
    is_long = len(words_of(result.answer)) > _SMALL_LONGEST_VALUE
    if result.is_small_talk or result.status != "answered" or result.choice or is_long:
        return _fallback(result)
    request = Request(
        prompt("phrase_small", question=said, answer=result.answer.rstrip(".")),
        turns=_EXAMPLE_TURNS,
        system=system,
        max_tokens=_SMALL_REPLY_TOKENS,
        logprobs=False,
    )
    draft = await _text(send, "phrase", request)
    known = _LINKING_WORDS | set(words_of(f"{said} {result.answer}"))
    is_faithful = holds(draft, result.answer) and set(words_of(draft)) <= known and not holds(draft, said)
    return draft if is_faithful else brief(result)


async def _text(send: Send, name: str, request: Request) -> str:
    completion = (await send(name, request)).completions[0]
    text = spoken_part(completion).text
    if not text or completion.cut_off or loops(text):
        raise Unusable("The reply was empty, cut off or looped.")
    return text


def _finding(result: Result, said: str) -> str:
    status = "unread" if result.status == "unsure" and not result.answer else result.status
    return prompt(f"phrase_{status}", question=quoted(_question(result, said)), answer=quoted(_value(result)))


def _value(result: Result) -> str:
    return f"{result.choice}. {result.answer}" if result.choice else result.answer


def _question(result: Result, said: str) -> str:
    return result.plan.question if result.plan else said
