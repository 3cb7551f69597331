"""The one reader of conversations, which the node, the tool, `ask` and the endpoint share."""

from situ_agent.conversation.attachments import Attachment, attachments_in, replacing_attachments
from situ_agent.conversation.reader import Conversation, History, turns_of

__all__ = ["Attachment", "Conversation", "History", "attachments_in", "replacing_attachments", "turns_of"]
