"""The `action` decorator: the one way to add an action, for built-ins and users alike."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from pydantic import BaseModel

from situ_agent.errors import InputError, NotFound, SituError
from situ_agent.imaging import View
from situ_agent.perception.scene import Scene
from situ_agent.results import Sample
from situ_agent.selection import distribution_sample

DIRECT = "direct"
_RESERVED = (DIRECT, "prepare", "entropy_reducer", "answer")


class Verdict(BaseModel):
    """An action's own answer. It ends the path, and takes the place of the usual answer step."""

    view: View
    samples: list[Sample]

    @staticmethod
    def from_chances(view: View, chances: dict[str, float], scene: Scene) -> "Verdict":
        """From the probability of each possible answer; with options, the keys are their texts."""
        sample = distribution_sample(chances)
        if scene.question.options:
            sample.choice = scene.question.letter_of(sample.answer)
        return Verdict(view=view, samples=[sample])


Outcome: TypeAlias = View | Verdict | Sequence[View]
ActionFunction: TypeAlias = Callable[[View, Scene], Awaitable[Outcome] | Outcome]


@dataclass(frozen=True)
class Action:
    name: str
    description: str
    function: ActionFunction

    @property
    def is_built_in(self) -> bool:
        return self.function.__module__.startswith(f"{__package__}.")

    async def __call__(self, view: View, scene: Scene) -> list[View | Verdict]:
        if inspect.iscoroutinefunction(self.function):
            outcome = await self.function(view, scene)
        else:
            outcome = await asyncio.to_thread(self.function, view, scene)
        outcomes = list(outcome) if isinstance(outcome, Sequence) else [outcome]
        if not all(isinstance(each, View | Verdict) for each in outcomes):
            raise SituError(f"The action {self.name} must return a View, a list of them or a Verdict.")
        if not outcomes:
            raise NotFound(f"The action {self.name} gave no view.")
        return outcomes


_actions: dict[str, Action] = {}


def action(function: ActionFunction) -> Action:
    """Make `function(view, scene)` usable in a path, under its own name. It may be async or not."""
    name = function.__name__
    if not name.isidentifier() or name in _RESERVED or (name in _actions and _actions[name].is_built_in):
        raise InputError(f"An action cannot be called {name!r}. Give the function another name.")
    _actions[name] = Action(name, inspect.getdoc(function) or name, function)
    return _actions[name]


def action_names() -> list[str]:
    return list(_actions)


def action_named(name: str) -> Action:
    if name not in _actions:
        raise InputError(f"Unknown action {name!r}. Choose from: {', '.join([DIRECT, *_actions])}.")
    return _actions[name]
