"""How a question was understood."""

from typing import Literal

from pydantic import BaseModel

Kind = Literal["detail", "count", "presence", "relation", "where", "transcribe", "scene", "chat"]


class Plan(BaseModel):
    """What is asked, and of which image. The model makes it from the words alone, before any search."""

    kind: Kind = "detail"
    """`chat` is a turn with no question about an image."""
    question: str
    """The question so that it stands alone: in English where the model can translate, with no pronouns."""
    targets: list[str] = []
    """The things to find, with the words that single them out. For a relation: the subject, then the
    thing that it is placed against. Empty looks for whatever the question asks about."""
    images: list[int] = []
    """The conversation's images that are meant, from 1. Empty means those of the latest message with any."""
    asks_which_image: bool = False
    """True where the answer is one of the images, as in "which photo has a bird?"."""
    also: list["Plan"] = []
    """Further questions that were asked in the same turn."""
    is_doubtful: bool = False
    """True where the kind is a guess. The search then runs whatever the kind."""
    is_untranslated: bool = False
    """True where a small model, which understands only English, is given another language."""
