"""A `MessagesState` whose checkpoints hold each image once, and not again at every step."""

import uuid
from collections.abc import Sequence
from typing import Annotated, Any

from langchain_core.messages import AnyMessage, convert_to_messages
from langgraph.channels import DeltaChannel
from langgraph.graph import add_messages
from typing_extensions import TypedDict

_WRITES_A_SNAPSHOT = 200
"""A snapshot stores the images again, and a read replays the writes since the last one."""


def _add_messages(messages: Any, writes: Sequence[Any]) -> Any:
    for write in writes:
        new = convert_to_messages(write if isinstance(write, list) else [write])
        # The writes are replayed at every read, so a missing id must come out the same each time.
        place = f"{len(messages)} {messages[-1].id if messages else ''}"
        ids = (uuid.uuid5(uuid.NAMESPACE_OID, f"{place} {at} {each.text}") for at, each in enumerate(new))
        named: Any = [
            each.model_copy(update={"id": each.id or str(id)}) for each, id in zip(new, ids, strict=True)
        ]
        messages = add_messages(messages, named)
    return messages


CompactMessages = Annotated[
    list[AnyMessage], DeltaChannel(_add_messages, snapshot_frequency=_WRITES_A_SNAPSHOT)
]


class CompactMessagesState(TypedDict):
    """Use it in place of LangGraph's `MessagesState`, also on a thread that was stored with that.

    Example:
        StateGraph(CompactMessagesState).add_node("vqa", situ.as_node())
    """

    messages: CompactMessages
