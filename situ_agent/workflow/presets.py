"""The built-in presets."""

from dataclasses import replace

from situ_agent import actions
from situ_agent.errors import InputError
from situ_agent.perception.action import DIRECT
from situ_agent.perception.effort import Effort
from situ_agent.perception.scene import Scene
from situ_agent.workflow.stages import Path, Preset, Stage


def _unless_boxes_pay(scene: Scene) -> str | None:
    if scene.has_scouts():
        return "The scouts say where to look, so zoom searches instead."
    if not scene.family.boxes:
        return "This model gives no boxes, so zoom searches instead."
    return scene.reason_not_to_search()


def _is_overview_enough(scene: Scene) -> bool:
    """For a small model, the image at full size costs more than all the close-ups, and adds little."""
    is_searched = scene.plan.is_doubtful or scene.plan.kind not in ("scene", "transcribe")
    return scene.family.is_small and scene.has_scouts() and is_searched and not scene.is_small_image


def _if_overview_is_enough(scene: Scene) -> str | None:
    return "The overview and the scouts' places stand in for it." if _is_overview_enough(scene) else None


def _unless_overview_is_enough(scene: Scene) -> str | None:
    return None if _is_overview_enough(scene) else "The image is seen at full size."


_PAPER_VIEWS = (actions.draw_boxes, actions.grounding_crop, actions.grid_crop)
_PAPER = Effort(samples=5, detail="large", locate_detail="full", probe_detail="large", weighs_evidence=False)
_GREEDY = replace(_PAPER, samples=1)
_SEARCHES = (
    Path([actions.zoom], kinds=["detail", "relation"]),
    Path([actions.relation], kinds=["relation"]),
    Path([actions.presence], kinds=["presence"]),
    Path([actions.where], kinds=["where"]),
    Path([actions.count], kinds=["count"]),
)
_DIRECT = Path(reason_to_skip=_if_overview_is_enough)
_TEXT = Stage(
    (
        Path([actions.read], kinds=["detail", "where", "count"], needs_scouts=True),
        Path([actions.transcribe], kinds=["transcribe"]),
    ),
    is_conclusive=True,
)
_DEFAULT = Stage(
    (
        _DIRECT,
        Path([actions.overview], reason_to_skip=_unless_overview_is_enough, needs_scouts=True),
        *(Path([view], kinds=["detail"], reason_to_skip=_unless_boxes_pay) for view in _PAPER_VIEWS),
        *_SEARCHES,
    )
)
_FAST = (
    replace(_TEXT, effort=Effort(is_thorough=False)),
    Stage((actions.overview, *_SEARCHES), Effort(is_thorough=False, proposals=1, beam=()), enough=0.4),
    Stage(_SEARCHES, Effort(beam=(1,)), enough=0.3),
    Stage(_SEARCHES, Effort(beam=(3, 1, 1, 1, 1, 1))),
    Stage((_DIRECT,)),
)

PRESETS = {
    preset.name: preset
    for preset in (
        Preset("default", (_TEXT, _DEFAULT)),
        Preset("fast", _FAST),
        Preset("paper", (Stage((DIRECT, *_PAPER_VIEWS), _PAPER),), "mean_entropy", plans=False),
        Preset("plain", (Stage((DIRECT,), _GREEDY),), "mean_entropy", plans=False),
        Preset(
            "chain_of_thought", (Stage((actions.chain_of_thought,), _GREEDY),), "mean_entropy", plans=False
        ),
        Preset("best_of_n", (Stage((DIRECT,), _PAPER),), "perplexity", plans=False),
        Preset("self_consistency", (Stage((actions.chain_of_thought,), _PAPER),), "majority", plans=False),
    )
}


def preset_named(preset: str | Preset) -> Preset:
    if isinstance(preset, Preset):
        return preset
    if preset not in PRESETS:
        raise InputError(f"Unknown preset {preset!r}. Choose from: {', '.join(PRESETS)}.")
    return PRESETS[preset]
