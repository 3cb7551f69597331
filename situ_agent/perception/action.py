"""The `action` decorator: the one way to add an action, for built-ins and users alike."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from pydantic import BaseModel

from situ_agent.background import in_own_thread
from situ_agent.errors import InputError, NotFound, SituError
from situ_agent.imaging import View
from situ_agent.perception.scene import Scene
from situ_agent.results import Sample
from situ_agent.selection import distribution_sample

DIRECT = "direct"
"""The name of the path that has no action."""


class Verdict(BaseModel):
    """An action's own answer. It ends the path, and takes the place of the usual answer step."""

    view: View
    samples: list[Sample]
    doubt: str | None = None
    """If this answer wins, the result is `unsure`, with this as its reason."""

    @staticmethod
    def from_chances(view: View, chances: dict[str, float], scene: Scene) -> "Verdict":
        """From the probability of each possible answer; with options, the keys are their texts."""
        sample = distribution_sample(chances)
        if scene.question.options:
            sample.choice = scene.question.letter_of(sample.answer)
        return Verdict(view=view, samples=[sample])


Outcome: TypeAlias = View | Verdict | Sequence[View | Verdict]
ActionFunction: TypeAlias = Callable[[View, Scene], Awaitable[Outcome] | Outcome]


@dataclass(frozen=True)
class Action:
    """A step of a path, as `action` makes it. Two that share a name are still two actions."""

    name: str
    description: str
    function: ActionFunction

    @property
    def is_built_in(self) -> bool:
        return str(self.function.__module__).startswith("situ_agent.")

    async def __call__(self, view: View, scene: Scene) -> list[View | Verdict]:
        if inspect.iscoroutinefunction(self.function):
            outcome = await self.function(view, scene)
        else:
            outcome = await in_own_thread(lambda: self.function(view, scene))
        outcomes = list(outcome) if isinstance(outcome, Sequence) else [outcome]
        if not all(isinstance(each, View | Verdict) for each in outcomes):
            raise SituError(f"The action {self.name} must return a View, a list of them or a Verdict.")
        if not outcomes:
            raise NotFound(f"The action {self.name} gave no view.")
        return outcomes


_by_name: dict[str, Action] = {}


def action(function: ActionFunction) -> Action:
    """Make a function a step that a path can hold.

    Args:
        function: Takes a `View` and the `Scene`, and returns a view, a list of views or a `Verdict`.
            An async one must not block. A plain one runs in a thread of its own.

    Returns:
        The action. Put it in `paths`, or its name: a name is looked up once, when the `Situ` is built,
        and means the latest action that has it.

    Raises:
        InputError: The function has no name, or is called `direct`.

    Example:
        @action
        async def top_half(view: View, scene: Scene) -> View:
            return view.crop(view.bounds.grid(1, 2)[0])
    """
    name = function.__name__
    if not name.isidentifier() or name == DIRECT:
        raise InputError(f"An action cannot be called {name!r}. Give the function another name.")
    _by_name[name] = Action(name, inspect.getdoc(function) or name, function)
    return _by_name[name]


def action_named(name: str) -> Action:
    if name not in _by_name:
        raise InputError(f"Unknown action {name!r}. Choose from: {', '.join([DIRECT, *_by_name])}.")
    return _by_name[name]
