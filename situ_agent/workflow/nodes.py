"""What the graph's nodes do. Each works from its input alone, so any of them can be cached or resumed."""

import hashlib
import json
import uuid
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from langgraph.runtime import get_runtime
from pydantic import ValidationError

from situ_agent.background import all_of
from situ_agent.conversation import turns_of
from situ_agent.errors import InputError, SituError, Skipped, TimedOut
from situ_agent.imaging import Box
from situ_agent.perception.scene import INCOMPLETE_SEARCH, Scene
from situ_agent.planning import load_planner, make_plan
from situ_agent.question import Question
from situ_agent.results import Candidate, Located, PathStarted, Plan, Result, Selected, Usage
from situ_agent.workflow.combining import combine, is_settled
from situ_agent.workflow.path_graph import Track, build_path, pending
from situ_agent.workflow.reducer import latest
from situ_agent.workflow.run import Images, Run
from situ_agent.workflow.settings import Settings
from situ_agent.workflow.stages import Path, as_path
from situ_agent.workflow.state import Extras, Json, NodeInput, State
from situ_agent.workflow.step import Origin
from situ_agent.workflow.subjects import Subject, parts_of, subjects_of

_EXTRAS = tuple(Extras.__annotations__)
_BY_NODE = ("candidates", "answered_for", "usage", "notes", "images_sent")


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, default=repr).encode()).hexdigest()[:12]


def _extra(state: Mapping[str, Any], name: str) -> Any:
    """A value in the input's own key has come through `update_state`, and counts."""
    return state["asked"].get(name) if state.get(name) is None else state[name]


def _question(state: NodeInput) -> Question:
    return Question.checked(
        state.get("question"), _extra(state, "options") or None, turns_of(_extra(state, "history"))
    )


def _written(plan: Plan, notes: list[str], state: NodeInput) -> Json:
    """A plan with a note has failed, so it is not marked as this question's, and a resume plans again."""
    return {"plan": plan.model_dump(mode="json"), "planned_for": None if notes else digest(_question(state))}


class Nodes:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.stages = settings, settings.preset.stages
        self.path_graphs = {name: build_path(path.steps) for name, path in settings.preset.all_paths.items()}

    def paths_for(self, stage: int, plan: Plan) -> list[Path]:
        return [
            path for path in map(as_path, self.stages[stage].paths) if any(map(path.suits, parts_of(plan)))
        ]

    def _next_stage(self, first: int, plan: Plan) -> int | None:
        """The first stage from `first` on that has a path for this plan."""
        return next((stage for stage in range(first, len(self.stages)) if self.paths_for(stage, plan)), None)

    async def prepare(self, state: NodeInput, origin: Origin) -> Json:
        """Start a new question. Bad input raises later: an error here would leave the extras for the next."""
        asked = {name: state.get(name) for name in _EXTRAS if state.get(name) is not None}
        with suppress(InputError):
            run = self._run(state | {"asked": asked, "images_sent": {}})
            if run is state["live"].run:
                state["live"]["images"] = [photo.key for photo in await run.photos(run.images.default)]
        return dict.fromkeys([*asked, *_BY_NODE, "plan", "planned_for", "result"]) | {
            "asked": asked,
            "stage": 0,
        }

    async def plan(self, state: NodeInput, origin: Origin) -> Json:
        run = self._run(state)
        plan, notes = await self._current_plan(state, run)
        stage = self._next_stage(0, plan) or 0
        return self._spent(run, "plan", notes) | _written(plan, notes, state) | {"stage": stage}

    async def run_path(self, name: str, state: NodeInput, origin: Origin) -> Json:
        if "live" not in state:
            return {}  # A thread of release 0.1 paused here. The reducer runs the path.
        run, stage = self._run(state), state["stage"] or 0
        path = next(path for path in map(as_path, self.stages[stage].paths) if path.name == name)
        try:
            async with run.admitted():
                return await self._follow(path, stage, await self._subjects(state, run), run, origin)
        except TimedOut:
            return {}  # Still at the gate. The reducer has what earlier stages found.

    async def reduce(self, state: State, origin: Origin) -> Json:
        run, reached = self._run(state), state["stage"] or 0
        plan, notes = await self._current_plan(state, run)
        subjects = await subjects_of(plan, _question(state), run)
        update: Json = (
            {key: {} for key in _BY_NODE} | {"notes": {"plan": notes}} | _written(plan, notes, state)
        )
        # After a resume, a retry or an update, an earlier stage may have to run again, and then be enough.
        for stage in range(reached + 1):
            mended = await self._mend(state, stage, plan, subjects, run, origin)
            for key in _BY_NODE:
                update[key] |= {name: value for written in mended for name, value in written[key].items()}
            if stage < reached and not mended:
                continue
            known = {key: state[key] | update[key] for key in _BY_NODE}  # type: ignore[literal-required]
            is_last = self._next_stage(stage + 1, plan) is None or run.deadline.has_passed
            try:
                result = self._result(known, stage, subjects)
            except SituError:
                if is_last:
                    run.forget_attempts()
                    raise
                continue
            if is_last or is_settled(result, self.stages[stage]):
                break
        else:
            return update | {"stage": self._next_stage(reached + 1, plan)}

        update["usage"]["reducer"] = run.usage_since_last().model_dump()
        result.usage = sum((Usage(**each) for each in (known["usage"] | update["usage"]).values()), Usage())
        result.usage.image_tokens = sum(known["images_sent"].values())
        result.plan = plan if self.settings.preset.plans or _extra(state, "given_plan") else None
        result.model, result.preset = self.settings.model.name, self.settings.preset.name
        for subject in subjects:
            if (subject.image, subject.photo.page) == (result.image, result.page):
                result.about(subject.photo, state["question"])
        (run.emit or get_runtime().stream_writer)(Selected(path=result.path, result=result))
        leftovers = dict.fromkeys(name for name in _EXTRAS if state.get(name) is not None)
        # A caller with a run has the result from the event. Its copy here is for the trace, whose outputs
        # LangSmith does not hide, so it leaves out what repeats the question.
        hidden = {"plan", "parts", "reason"} if run.emit else None
        return update | leftovers | {"stage": None, "result": result.model_dump(mode="json", exclude=hidden)}

    def _run(self, state: NodeInput) -> Run:
        """The caller's, where `ask` or the node started the graph. Otherwise the first node makes one."""
        run, live = get_runtime().context, state["live"]
        if not isinstance(run, Run) or run.settings is not self.settings:
            images = Images.of(state.get("image"), _extra(state, "page"))
            run = live.run = live.run or Run(self.settings, images, _extra(state, "timeout"))
        elif state["image"] != run.label:
            raise SituError(
                "The paused question is not the one that is asked now. Resume without changing the messages, "
                "and give each question its own node."
            )
        run.sender.images_sent |= state.get("images_sent") or {}
        return run

    async def _plan(self, state: NodeInput, run: Run) -> tuple[Plan, list[str]]:
        question = _question(state)
        in_doubt = Plan(question=question.text, is_doubtful=True)
        if given := _extra(state, "given_plan"):
            try:
                return Plan.model_validate(given), []
            except ValidationError as error:
                raise InputError(f"The plan is not valid: {error.errors()[0]['msg']}.") from None
        if not self.settings.preset.plans:
            return in_doubt, []
        async with run.admitted():
            with run.deadline.loading():
                await load_planner(self.settings.model)
            planning = make_plan(
                question.text,
                options=question.options,
                history=question.history,
                images=len(run.images.sources),
                latest=run.images.latest,
                must_look=bool(_extra(state, "must_look")),
                model=self.settings.model,
                send=run.sender.send,
            )
            try:
                return await run.deadline.race(planning, search=True), []
            except SituError as error:
                return in_doubt, [f"No plan was made, so the question was searched for as asked. {error}"]

    async def _current_plan(self, state: NodeInput, run: Run) -> tuple[Plan, list[str]]:
        """The state's, unless it failed or the question has changed. Then one attempt serves all nodes."""
        question = digest(_question(state))
        if state.get("plan") and state.get("planned_for") == question:
            return Plan.model_validate(state["plan"]), []
        return await run.plans.get(question, lambda: self._plan(state, run))

    async def _subjects(self, state: NodeInput, run: Run) -> list[Subject]:
        plan, _ = await self._current_plan(state, run)
        return await subjects_of(plan, _question(state), run)

    async def _follow(
        self, path: Path, stage: int, subjects: list[Subject], run: Run, origin: Origin, name: str = ""
    ) -> Json:
        emit, key = run.emit or get_runtime().stream_writer, f"{stage}/{path.name}"
        suited = [subject for subject in subjects if path.suits(subject.plan)]
        with run.deadline.loading():
            scouts, notes = await self.settings.scouts.loaded() if self.settings.preset.plans else ([], [])
        await all_of(run.sender.decode(subject.photo) for subject in suited)

        def located(boxes: list[Box]) -> None:
            emit(Located(path=path.name, boxes=boxes))

        scene = partial(Scene, sender=run.sender, effort=self.stages[stage].effort, scouts=scouts)
        tracks = [
            Track(
                scene(s.question, s.plan, s.photo.view, on_located=located), path.name, s.part, s.image, emit
            )
            for s in suited
        ]
        emit(PathStarted(path=path.name))
        start: Json = {"views": [], "candidates": []}
        for number, track in enumerate(tracks):
            if reason := path.reason_to_skip(track.scene):
                start["candidates"].append(track.ended_by(Skipped(reason)))
            else:
                start["views"].append(pending(track.scene.image, number))
        end = (
            await origin.call(self.path_graphs[path.name], start, tracks, name=name)
            if start["views"]
            else start
        )
        run.paths_run.add(key)
        spent = self._spent(run, key, [*notes, *(note for track in tracks for note in track.scene.notes)])
        return spent | {"candidates": {key: end["candidates"]}, "answered_for": {key: _digest_of(subjects)}}

    async def _mend(
        self, state: State, stage: int, plan: Plan, subjects: list[Subject], run: Run, origin: Origin
    ) -> list[Json]:
        """Run the paths that failed before a resume or a retry, or whose question has changed since."""

        def is_sound(key: str) -> bool:
            if state["answered_for"].get(key) != _digest_of(subjects):
                return False
            # A candidate that is unusable and has no view is a search whose replies could not be read.
            ends = {(c["status"], "view" in c) for c in state["candidates"][key]}
            failed = ends & {("failed", True), ("failed", False), ("unusable", False)}
            is_incomplete = any(note.startswith(INCOMPLETE_SEARCH) for note in state["notes"].get(key, ()))
            return key in run.paths_run or not (failed or is_incomplete)

        again = [path for path in self.paths_for(stage, plan) if not is_sound(f"{stage}/{path.name}")]
        if not again or (run.deadline.has_passed and state["candidates"]):
            return []
        async with run.admitted():
            return await all_of(self._follow(path, stage, subjects, run, origin, path.name) for path in again)

    @staticmethod
    def _spent(run: Run, node: str, notes: list[str]) -> Json:
        usage = {uuid.uuid4().hex[:8]: run.usage_since_last().model_dump()}
        return {"usage": usage, "notes": {node: notes}, "images_sent": run.sender.images_sent}

    def _result(self, known: Json, last: int, subjects: list[Subject]) -> Result:
        """From the candidates that were made for these subjects, up to the `last` stage."""
        current = _digest_of(subjects)
        made = {
            key: [Candidate.model_validate(each) for each in candidates]
            for key, candidates in known["candidates"].items()
            if known["answered_for"].get(key) == current
        }

        def of(subject: Subject) -> list[Candidate]:
            stages = range(last + 1)
            by_path = ([made.get(f"{stage}/{path}", []) for stage in stages] for path in self.path_graphs)
            return [c for path in by_path for c in latest([[*filter(subject.made, each)] for each in path])]

        notes = [note for _, noted in sorted(known["notes"].items()) for note in noted]
        return combine([(subject, of(subject)) for subject in subjects], notes, self.settings)


def _digest_of(subjects: list[Subject]) -> str:
    return digest([(s.photo.key, s.question, s.plan) for s in subjects])
