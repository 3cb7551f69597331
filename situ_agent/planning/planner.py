"""From a question and its conversation to a `Plan`."""

from collections.abc import Sequence

from situ_agent.errors import ModelError
from situ_agent.models import VisionModel
from situ_agent.planning.tagged import load_tagger, tagged_plan
from situ_agent.planning.turn import Send, Turn
from situ_agent.planning.written import written_plan
from situ_agent.results.plan import Plan


async def make_plan(
    question: str,
    *,
    options: Sequence[str],
    history: Sequence[tuple[str, str]],
    images: int,
    latest: int,
    must_look: bool,
    model: VisionModel,
    send: Send,
) -> Plan:
    """Work out what is asked, and of which image, from the words alone.

    Args:
        question: The user's new message.
        options: The answers to choose from, if any. With options, the kind is never `chat`.
        history: Earlier questions and their answers, oldest first.
        images: How many images the conversation has.
        latest: How many of them came in the latest message that has any.
        must_look: True where the user sent an image with no words, and `question` is what they
            said before it. The kind is then never `chat`.
        model: The model that will answer. It must be ready.
        send: Sends a request to that model.

    Returns:
        A plan whose image numbers exist. If the message could not be understood, the plan has
        `is_doubtful` set and the question as it was asked.

    Raises:
        ModelError: The model is a small one, and the text encoder that plans for it cannot be loaded.
        SituError: Whatever `send` raises.

    Example:
        plan = await make_plan(
            "And when is it due?", options=(), history=[("What is the invoice's total?", "84.10")],
            images=1, latest=1, must_look=False, model=model, send=send,
        )
    """
    turn = Turn(question, options, history, images, latest, must_look)
    if not model.family.is_small:
        return turn.validated(await written_plan(turn, send))
    tagger = await load_tagger()
    if isinstance(tagger, str):
        raise ModelError(tagger)
    return turn.validated(await tagged_plan(turn, send, tagger))


async def load_planner(model: VisionModel) -> None:
    """Load whatever `make_plan` needs for this model, so that a question's timeout need not cover it.

    A failure is left for `make_plan` to raise.
    """
    if model.family.is_small:
        await load_tagger()
