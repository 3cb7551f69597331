"""What the graph's nodes do. The model and settings are bound here, outside the state."""

import math
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

from cachetools import TTLCache
from langgraph.graph.state import CompiledStateGraph

from situ_agent.actions import Scene
from situ_agent.errors import InputError, SituError, Skipped
from situ_agent.imaging import Access, ImageInput, Photo
from situ_agent.models import VisionModel
from situ_agent.models.sharing import SharedCalls
from situ_agent.perception.caller import Caller
from situ_agent.perception.question import Question
from situ_agent.perception.scene import UNVERIFIED_SUPPORT, PathRun, current_path
from situ_agent.results import Candidate, Event, PathStarted, Selected
from situ_agent.selection import Selector
from situ_agent.workflow.path import ended_by
from situ_agent.workflow.presets import Preset, Stage
from situ_agent.workflow.reducer import latest, reduce
from situ_agent.workflow.state import Asked, Json, PathState, State

Emit = Callable[[Event], None]


def checked_timeout(timeout: object) -> float:
    if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
        raise InputError("The timeout must be a number of seconds above 0.")
    return float(timeout)


@dataclass
class Nodes:
    model: VisionModel
    preset: Preset
    selector: Selector
    access: Access
    timeout: float
    budget: int | None
    # An entry goes with its question. The expiry is for runs that were cancelled between two nodes.
    _scenes: TTLCache[str, Scene] = field(default_factory=lambda: TTLCache(math.inf, ttl=3600))
    _opening: SharedCalls[Photo] = field(default_factory=lambda: SharedCalls(keep=0))

    async def prepare(self, state: State, emit: Emit) -> Json:
        question = Question.checked(state.get("question"), state.get("options"), state.get("history"))
        timeout = self.timeout if state.get("timeout") is None else checked_timeout(state.get("timeout"))
        if state.get("image") is None:
            raise InputError("The input has no image.")
        asked = Asked(
            id=uuid.uuid4().hex,
            question=question.text,
            options=list(question.options),
            history=[list(turn) for turn in question.history],
            timeout=timeout,
        )
        return {"asked": asked, "stage": 0, "candidates": None, "result": None}

    async def run_path(
        self, name: str, steps: CompiledStateGraph[PathState], state: State, emit: Emit
    ) -> Json:
        number = state["stage"] or 0
        stage = self.preset.stages[number]
        try:
            photo = await self._photo(state)
            scene = self._scene(state["asked"], photo)
            scene.effort = stage.effort
            current_path.set(PathRun(name, scene, emit))
            async with scene.caller.working_on(photo):
                emit(PathStarted(path=name))
                if reason := self._reason_to_skip(name, stage, scene):
                    candidates = [ended_by(Skipped(reason))]
                else:
                    start = scene.image.model_dump(mode="json", exclude_defaults=True)
                    candidates = (await steps.ainvoke({"views": [start], "candidates": []}))["candidates"]
        except BaseException:
            self._scenes.pop(state["asked"]["id"], None)
            raise
        return {"candidates": {f"{number}/{name}": candidates}}

    async def reduce(self, state: State, emit: Emit) -> Json:
        asked, number = state["asked"], state["stage"] or 0
        scene = self._scenes.get(asked["id"]) or self._scene(asked, await self._photo(state))
        is_last = number + 1 == len(self.preset.stages) or scene.caller.clock.has_run_out
        try:
            result = reduce(
                self._candidates(state), self.selector, scene.image.size, scene.caller.usage, scene.notes
            )
        except Exception as error:
            if isinstance(error, SituError) and not is_last:
                return {"stage": number + 1}
            self._scenes.pop(asked["id"], None)
            raise
        winner = next((c for c in result.candidates if c.rank == 1), None)
        has_seen = winner is not None and (winner.support is None or winner.support > UNVERIFIED_SUPPORT)
        if not is_last and not (has_seen and result.confidence >= self.preset.stages[number].enough):
            return {"stage": number + 1}
        self._scenes.pop(asked["id"], None)
        emit(Selected(path=result.path, result=result))
        return {"stage": None, "result": result.model_dump(mode="json")}

    async def _photo(self, state: State) -> Photo:
        image: ImageInput = state["image"]
        if isinstance(image, Photo):
            return image
        return await self._opening.get(state["asked"]["id"], lambda: self.access.open(image))

    def _scene(self, asked: Asked, photo: Photo) -> Scene:
        """The question's scene, rebuilt from the state after a resume."""
        if asked["id"] not in self._scenes:
            question = Question.checked(asked["question"], asked["options"] or None, asked["history"])
            self._scenes[asked["id"]] = Scene(
                question, photo, Caller(self.model, asked["timeout"], self.budget)
            )
        return self._scenes[asked["id"]]

    def _candidates(self, state: State) -> list[Candidate]:
        def of(path: str, stage: int) -> list[Candidate]:
            return [Candidate.model_validate(each) for each in state["candidates"].get(f"{stage}/{path}", ())]

        stages = range(len(self.preset.stages))
        return [each for path in self.preset.paths for each in latest([of(path, stage) for stage in stages])]

    @staticmethod
    def _reason_to_skip(name: str, stage: Stage, scene: Scene) -> str | None:
        if name not in stage.optional:
            return None
        if not scene.family.boxes:
            return "This model gives no boxes, so zoom searches instead."
        return scene.reason_not_to_search()
