"""What a plan is made from, and the rules that every plan keeps."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from situ_agent.replies.messages import Reply, Request
from situ_agent.results.plan import Plan

Send = Callable[[str, Request], Awaitable[Reply]]
"""Sends a request that has no images. The name labels its run in a trace."""

MAX_TARGETS = 4
MAX_TARGET_CHARS = 120
MAX_FURTHER_QUESTIONS = 3
RECENT_TURNS = 4
"""How many earlier turns a follow-up can refer to."""


@dataclass(frozen=True)
class Turn:
    """The user's new message, and what is known of the conversation. `make_plan` describes the fields."""

    question: str
    options: Sequence[str] = ()
    history: Sequence[tuple[str, str]] = ()
    images: int = 1
    latest: int = 1
    must_look: bool = False

    @property
    def latest_images(self) -> list[int]:
        """The numbers of the images in the latest message that has any."""
        return list(range(self.images - self.latest + 1, self.images + 1))

    def in_doubt(self) -> Plan:
        """The plan that searches for the question as it was asked."""
        return Plan(question=self.question, is_doubtful=True)

    def validated(self, plan: Plan) -> Plan:
        """A model's plan, held to the limits and to what the conversation has."""
        # Options belong to one question.
        parts = [plan] if self.options else [plan, *plan.also]
        asked = {part.question.strip(): part for part in parts if part.kind != "chat"}
        asked.pop("", None)
        if asked:
            first, *further = map(self._bounded, list(asked.values())[: 1 + MAX_FURTHER_QUESTIONS])
            return first.model_copy(update={"also": further})
        if plan.kind != "chat" or plan.is_doubtful or self.options or self.must_look:
            return self.in_doubt()
        return Plan(kind="chat", question=self.question)

    def _bounded(self, plan: Plan) -> Plan:
        targets = dict.fromkeys(" ".join(target.split())[:MAX_TARGET_CHARS] for target in plan.targets)
        targets.pop("", None)
        return Plan(
            kind=plan.kind,
            question=plan.question.strip(),
            targets=list(targets)[:MAX_TARGETS],
            images=sorted({number for number in plan.images if 1 <= number <= self.images}),
            asks_which_image=plan.asks_which_image and self.images > 1,
            is_doubtful=plan.is_doubtful,
            is_untranslated=plan.is_untranslated,
        )
