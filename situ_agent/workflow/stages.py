"""The parts of a preset: paths, in stages, and a selector."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from situ_agent.errors import InputError
from situ_agent.limits import MAX_ACTIONS_PER_PATH, MAX_PATHS, MAX_SAMPLES
from situ_agent.perception.action import DIRECT, Action, action_named
from situ_agent.perception.effort import Effort
from situ_agent.perception.scene import Scene
from situ_agent.results import Kind, Plan
from situ_agent.selection import Selector


@dataclass(frozen=True)
class Path:
    """Actions that run one after another, and then an answer. With no action, it is `direct`.

    Example:
        Path(["contrast", "zoom"], kinds=["detail"])
    """

    actions: Sequence[str | Action] = ()
    kinds: Collection[Kind] | None = None
    """The kinds of question that it runs for; None is all. A doubtful plan also counts as `detail`."""
    reason_to_skip: Callable[[Scene], str | None] = lambda scene: None
    """Asked before the path starts. If it gives a reason, the path's candidate is `skipped`."""
    needs_scouts: bool = False
    """Whether it is left out of the graph where the scouts are off."""
    name: str = ""
    """By default, its actions' names joined by `+`."""

    def suits(self, plan: Plan) -> bool:
        return self.kinds is None or plan.kind in self.kinds or (plan.is_doubtful and "detail" in self.kinds)

    @property
    def steps(self) -> list[Action]:
        return [each if isinstance(each, Action) else action_named(each) for each in self.actions]


PathLike: TypeAlias = str | Action | Path
"""A path, a lone action, or names such as `"direct"` and `"contrast+zoom"`."""


def as_path(given: PathLike) -> Path:
    """With its names looked up."""
    if isinstance(given, str):
        given = Path([name for name in "".join(given.split()).split("+") if name != DIRECT])
    elif isinstance(given, Action):
        given = Path([given])
    if not isinstance(given, Path):
        raise InputError(f"A path is a name, an @action or a Path, not {type(given).__name__}.")
    if len(steps := given.steps) > MAX_ACTIONS_PER_PATH:
        raise InputError(f"A path has {len(steps)} actions, over the limit of {MAX_ACTIONS_PER_PATH}.")
    return replace(given, actions=tuple(steps), name=given.name or "+".join(s.name for s in steps) or DIRECT)


@dataclass(frozen=True)
class Stage:
    """Paths that run at once.

    Example:
        Stage(["overview", "zoom"], Effort(beam=()), enough=0.6)
    """

    paths: Sequence[PathLike]
    effort: Effort = field(default_factory=Effort)
    enough: float = 0.0
    """No later stage runs if a view has shown the thing, and the confidence is at least this."""
    is_conclusive: bool = False
    """Whether a thing that this stage did not see, or could not read, is looked for no further."""


@dataclass(frozen=True)
class Preset:
    """A way to answer: stages that run until one is enough, and the selector that picks the answer.

    Example:
        Preset("two looks", [Stage(["overview"], enough=0.8), Stage(["zoom"])])
    """

    name: str
    stages: Sequence[Stage]
    selector: str | Selector = "evidence"
    plans: bool = True
    """Whether the model first works out what is asked. `paper` and the baselines do without."""

    def resolved(self) -> "Preset":
        """With every path a `Path` of actions, under a name that no different path has."""
        known: dict[str, Path] = {}

        def named(path: Path) -> Path:
            name, number = path.name, 1
            while known.setdefault(name, path) != path:
                name = f"{path.name}_{(number := number + 1)}"
            return replace(path, name=name)

        stages = tuple(
            replace(
                stage, paths=tuple({(p := named(as_path(each))).name: p for each in stage.paths}.values())
            )
            for stage in self.stages
        )
        if not 0 < (count := max((len(stage.paths) for stage in self.stages), default=0)) <= MAX_PATHS:
            raise InputError(f"There are {count} paths; the limit is 1 to {MAX_PATHS}.")
        return replace(self, stages=stages)

    @property
    def all_paths(self) -> dict[str, Path]:
        """Each path once, by name."""
        return {path.name: path for stage in self.stages for path in map(as_path, stage.paths)}

    @property
    def paths(self) -> list[str]:
        return list(self.all_paths)

    def with_paths(self, paths: str | Sequence[PathLike]) -> "Preset":
        """One stage of these paths, with the effort of this preset's last."""
        given = paths.split(",") if isinstance(paths, str) else paths
        return replace(self, stages=(Stage(tuple(given), self.stages[-1].effort),))

    def without_scouts(self) -> "Preset":
        """Without the paths that need scouts, and any stage that had no others."""
        kept = (replace(s, paths=[p for p in s.paths if not as_path(p).needs_scouts]) for s in self.stages)
        return replace(self, stages=tuple(stage for stage in kept if stage.paths))

    def with_samples(self, samples: int) -> "Preset":
        if not 1 <= samples <= MAX_SAMPLES:
            raise InputError(f"The limit on samples is 1 to {MAX_SAMPLES}.")
        stages = (replace(stage, effort=replace(stage.effort, samples=samples)) for stage in self.stages)
        return replace(self, stages=tuple(stages))
