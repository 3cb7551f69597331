"""A preset is data: stages of paths, how hard each looks, and a selector."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from situ_agent.actions import Action, Effort, action_named
from situ_agent.actions.registry import DIRECT
from situ_agent.errors import InputError
from situ_agent.limits import MAX_ACTIONS_PER_PATH, MAX_PATHS, MAX_SAMPLES
from situ_agent.selection import Selector


@dataclass(frozen=True)
class Stage:
    paths: tuple[str, ...]
    effort: Effort
    optional: tuple[str, ...] = ()
    """Those of `paths` that run only where they earn their cost: a large image and a model with boxes."""
    enough: float = 0.0
    """The question ends here if the winner's view saw the object, and the confidence is at least this."""


@dataclass(frozen=True)
class Preset:
    name: str
    stages: tuple[Stage, ...]
    selector: str | Selector

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys(path for stage in self.stages for path in stage.paths))

    def with_paths(self, paths: str | Sequence[str | Action]) -> "Preset":
        """One stage of these paths, with the effort of this preset's last."""
        given = paths.split(",") if isinstance(paths, str) else paths
        if not 0 < len(given) <= MAX_PATHS:
            raise InputError(f"There are {len(given)} paths; the limit is 1 to {MAX_PATHS}.")
        names = (path.name if isinstance(path, Action) else "".join(str(path).split()) for path in given)
        return replace(self, stages=(Stage(tuple(dict.fromkeys(names)), self.stages[-1].effort),))

    def with_samples(self, samples: int) -> "Preset":
        if not 1 <= samples <= MAX_SAMPLES:
            raise InputError(f"The limit on samples is 1 to {MAX_SAMPLES}.")
        stages = (replace(stage, effort=replace(stage.effort, samples=samples)) for stage in self.stages)
        return replace(self, stages=tuple(stages))


def actions_of(path: str) -> list[Action]:
    names = [] if path == DIRECT else path.split("+")
    if len(names) > MAX_ACTIONS_PER_PATH:
        raise InputError(f"A path has {len(names)} actions, over the limit of {MAX_ACTIONS_PER_PATH}.")
    return [action_named(name) for name in names]


_PAPER_VIEWS = ("draw_boxes", "grounding_crop", "grid_crop")
_PAPER = Effort(samples=5, detail="large", locate_detail="full", probe_detail="large", weighs_evidence=False)
_GREEDY = replace(_PAPER, samples=1)
_THOROUGH = Stage((DIRECT, *_PAPER_VIEWS, "zoom", "relation"), Effort(), optional=_PAPER_VIEWS)
_FIRST_LOOK = Stage(("overview", "zoom", "relation"), Effort(is_thorough=False, beam=()), enough=0.4)
_FAST = (
    _FIRST_LOOK,
    Stage(("zoom", "relation"), Effort(beam=(1,)), enough=0.3),
    Stage(("zoom", "relation"), Effort(beam=(3, 1, 1, 1, 1, 1))),
    Stage((DIRECT,), Effort()),
)

PRESETS = {
    preset.name: preset
    for preset in (
        Preset("default", (_THOROUGH,), "evidence"),
        Preset(
            "fast",
            _FAST,
            "evidence",
        ),
        Preset("paper", (Stage((DIRECT, *_PAPER_VIEWS), _PAPER),), "mean_entropy"),
        Preset("plain", (Stage((DIRECT,), _GREEDY),), "mean_entropy"),
        Preset("chain_of_thought", (Stage(("chain_of_thought",), _GREEDY),), "mean_entropy"),
        Preset("best_of_n", (Stage((DIRECT,), _PAPER),), "perplexity"),
        Preset("self_consistency", (Stage(("chain_of_thought",), _PAPER),), "majority"),
    )
}


def preset_named(preset: str | Preset) -> Preset:
    if isinstance(preset, Preset):
        return preset
    if preset not in PRESETS:
        raise InputError(f"Unknown preset {preset!r}. Choose from: {', '.join(PRESETS)}.")
    return PRESETS[preset]
