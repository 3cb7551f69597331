"""From a list of messages to the open question, its images and the turns before it."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, convert_to_messages

from situ_agent.conversation.attachments import Attachment, attachments_in, replacing_attachments
from situ_agent.errors import InputError
from situ_agent.prompting import prompt

History: TypeAlias = Sequence[Sequence[str] | Mapping[str, Any] | BaseMessage]
"""(question, answer) pairs, or messages: role and content dicts, or LangChain's."""

_ROLES = ("user", "human", "assistant", "ai", "system")
_ANY_CALL = {"id": "call", "name": "tool", "args": {}}


def text_of(message: BaseMessage) -> str:
    content = replacing_attachments(message, lambda _: "")
    texts = (
        block if isinstance(block, str) else str(block.get("text") or "")
        for block in (content if isinstance(content, list) else [content])
        if isinstance(block, str) or block.get("type") in ("text", "input_text", "output_text")
    )
    return "\n".join(texts).strip()


def _has_block(message: BaseMessage, kind: str) -> bool:
    return any(isinstance(block, dict) and block.get("type") == kind for block in message.content)


def _is_final(message: BaseMessage) -> bool:
    """Whether it is the assistant's last word in a turn, and not a call of a tool."""
    return isinstance(message, AIMessage) and not (message.tool_calls or _has_block(message, "tool_use"))


def _is_reply(message: BaseMessage) -> bool:
    """Whether it closes a turn. A complaint about the input leaves the question open."""
    return _is_final(message) and "situ_error" not in message.response_metadata


def _readable(message: Any) -> Any:
    """Only the fact of a tool call matters here, and clients write calls that LangChain cannot read."""
    if isinstance(message, dict) and message.get("tool_calls"):
        return message | {"content": message.get("content") or "", "tool_calls": [_ANY_CALL]}
    return message


class Conversation:
    """Reads OpenAI's, Anthropic's and LangChain's messages."""

    def __init__(self, messages: Any) -> None:
        try:
            listed = messages if isinstance(messages, list | tuple) else [messages]
            self._messages = convert_to_messages(map(_readable, listed))
        except (ValueError, TypeError, KeyError, AttributeError, NotImplementedError):
            raise InputError(
                "A message needs a role (user, assistant, system or tool) and content."
            ) from None
        self._attached = [attachments_in(message) for message in self._messages]
        self._shown_at = max((at for at, found in enumerate(self._attached) if found), default=-1)
        self._asked = [at for at, message in enumerate(self._messages) if self._is_asking(at, message)]
        last = max(
            (at for at, each in enumerate(self._messages) if isinstance(each, HumanMessage)), default=0
        )
        self._turn_start = max((at + 1 for at in range(last) if _is_reply(self._messages[at])), default=0)

    def _is_asking(self, at: int, message: BaseMessage) -> bool:
        text = text_of(message) if isinstance(message, HumanMessage) else ""
        # Some APIs take no image in a tool's result, so it follows in a user message, with a caption.
        is_result = _has_block(message, "tool_result") or (at and self._messages[at - 1].type == "tool")
        return bool(text) and not (is_result and self._attached[at] and text[-1] not in "?？")

    @property
    def attachments(self) -> list[Attachment]:
        return [attachment for found in self._attached for attachment in found]

    @property
    def latest_attachments(self) -> list[Attachment]:
        """Those of the latest message that has any, or of all the results of one round of tool calls."""
        first = self._shown_at
        while first > 0 and self._messages[first].type == self._messages[first - 1].type == "tool":
            first -= 1
        return [each for found in self._attached[max(first, 0) : self._shown_at + 1] for each in found]

    def place_of(self, image: int) -> int:
        """Where one of the conversation's images stands among those of its own message."""
        return [place for found in self._attached for place in range(len(found))][image]

    @property
    def has_new_image(self) -> bool:
        """Whether an image has come since the last reply, or the last complaint about one."""
        return self._shown_at >= 0 and not any(map(_is_final, self._messages[self._shown_at :]))

    @property
    def system(self) -> str:
        return "\n\n".join(
            text_of(message) for message in self._messages if isinstance(message, SystemMessage)
        )

    @property
    def texts(self) -> list[tuple[bool, str]]:
        """Each message's text but the system's, after whether it is on the user's side."""
        spoken = (message for message in self._messages if not isinstance(message, SystemMessage))
        return [(not isinstance(each, AIMessage), text) for each in spoken if (text := text_of(each))]

    @property
    def question(self) -> str:
        """The user's last words. They may have come before the image, as in "my app is broken"."""
        if not self._asked:
            return ""
        since = self._messages[self._asked[-1] : self._turn_start]
        was_answered = any(message.response_metadata.get("situ", {}).get("candidates") for message in since)
        return (
            ""
            if was_answered or (since and not self.has_new_image)
            else text_of(self._messages[self._asked[-1]])
        )

    @property
    def history(self) -> list[tuple[str, str]]:
        """The turns before the question."""
        return self._turns(self._asked)

    @property
    def all_turns(self) -> list[tuple[str, str]]:
        return self._turns([*self._asked, len(self._messages)])

    def _turns(self, starts: list[int]) -> list[tuple[str, str]]:
        turns = []
        for start, end in pairwise(starts):
            replies = [text_of(message) for message in self._messages[start:end] if _is_reply(message)]
            said = next(filter(None, reversed(replies)), "")
            # An answer about an earlier image would be repeated for the new one.
            is_about_another = said and end <= self._shown_at and any(self._attached[:end])
            turns.append(
                (text_of(self._messages[start]), prompt("other_image") if is_about_another else said)
            )
        return turns


def turns_of(history: History | None) -> list[tuple[str, str]]:
    """Any form of history as (question, answer) pairs."""
    if not isinstance(history, Sequence | None) or isinstance(history, str):
        raise InputError("The history is a list of (question, answer) pairs, or of messages.")
    pairs = [tuple(each) for each in history or () if isinstance(each, list | tuple)]
    if any(len(pair) != 2 or not all(isinstance(text, str) for text in pair) for pair in pairs) or any(
        isinstance(each, str) for each in history or ()
    ):
        raise InputError("The history is a list of (question, answer) pairs of text, or of messages.")
    if len(pairs) == len(history or ()) and not all(first in _ROLES for first, _ in pairs):
        return [(asked, said) for asked, said in pairs]
    return Conversation(list(history or ())).all_turns
