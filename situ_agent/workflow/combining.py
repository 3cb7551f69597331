"""One result from several: the best of the images or pages asked, and the parts of a double question."""

from collections.abc import Sequence
from itertools import count, groupby

from situ_agent.errors import SituError
from situ_agent.results import Candidate, Plan, Result
from situ_agent.workflow.reducer import has_seen, reduce
from situ_agent.workflow.settings import Settings
from situ_agent.workflow.stages import Stage
from situ_agent.workflow.subjects import Subject

_WORST_FIRST = ("not_found", "unsure", "answered")
_NOT_COMPARED = "Each image was asked by itself, and none showed the thing in a close-up."


def combine(
    looked_at: Sequence[tuple[Subject, list[Candidate]]], notes: list[str], settings: Settings
) -> Result:
    """Raises `SituError` if one of the questions has no answer from any image."""
    if not looked_at:
        return Result(answer="", uncertainty=0, confidence=1, path="plan", image_size=(0, 0), notes=notes)
    parts = []
    for _, asked in groupby(looked_at, key=lambda each: each[0].part):
        results, errors, numbers = [], {}, {}
        for subject, candidates in asked:
            numbers[subject.image] = subject.number
            try:
                results.append(reduce(candidates, subject, notes, settings))
            except SituError as error:
                page = f", page {subject.photo.page}," if subject.photo.page else ""
                errors[f"Image {subject.number}{page} was left out: {error}"] = error
        if not results:
            raise next(iter(errors.values()))
        best = _best_of(results, subject.plan, numbers)
        # The answer may be in the image that failed.
        doubt = {"status": "unsure", "reason": next(iter(errors))} if errors else {}
        parts.append(best.model_copy(update={"plan": subject.plan, "notes": [*best.notes, *errors], **doubt}))
    return _joined(parts)


def is_settled(result: Result, stage: Stage) -> bool:
    """Whether each of its questions was answered surely enough from a view that showed the thing."""
    ends = {candidate.status for candidate in result.candidates}
    if stage.is_conclusive and not result.parts and ends <= {"not_found", "unusable"}:
        return True
    ranked = sorted((c for c in result.candidates if c.rank), key=lambda c: c.rank or 0, reverse=True)
    winners = {c.part: c for c in ranked}.values()
    return (
        len(winners) == (len(result.parts) or 1)
        and all(map(has_seen, winners))
        and result.confidence >= stage.enough
    )


def _is_confirmed(result: Result) -> bool:
    """A sure "no" from one image must not beat the image in which the thing was found."""
    winner = next((c for c in result.candidates if c.rank == 1), None)
    return bool(winner and result.evidence and has_seen(winner))


def _best_of(results: Sequence[Result], plan: Plan, numbers: dict[int, int]) -> Result:
    """For one question that was asked of several images or pages."""
    ordered = sorted(
        results, key=lambda r: (_is_confirmed(r), _WORST_FIRST.index(r.status), r.confidence), reverse=True
    )
    best = ordered[0].model_copy(update={"candidates": _ranked_in_turn(ordered), "notes": _notes(ordered)})
    if not plan.asks_which_image or best.choice or best.status == "not_found":
        return best
    confirmed = sorted({numbers[r.image] for r in ordered if _is_confirmed(r) and r.status == best.status})
    if not confirmed:
        return best.model_copy(update={"status": "unsure", "reason": _NOT_COMPARED})
    return best.model_copy(update={"answer": " and ".join(f"image {number}" for number in confirmed)})


def _joined(parts: Sequence[Result]) -> Result:
    """For several questions in one turn. It is `not_found` only if all of them are."""
    if len(parts) == 1:
        return parts[0]
    found = [part for part in parts if part.status != "not_found"]
    is_mixed = bool(found) and any(part.status != "answered" for part in parts)
    return parts[0].model_copy(
        update={
            "answer": "; ".join(part.answer for part in found or parts),
            "uncertainty": max(part.uncertainty for part in parts),
            "confidence": min(part.confidence for part in parts),
            "status": "unsure" if is_mixed else parts[0].status,
            "reason": " ".join(dict.fromkeys(part.reason for part in parts if part.reason)) or None,
            "evidence": [
                box
                for part in parts
                if (part.image, part.page) == (parts[0].image, parts[0].page)
                for box in part.evidence
            ],
            "notes": _notes(parts),
            "candidates": _ranked_in_turn(parts),
            "parts": [part.model_copy(update={"candidates": [], "notes": []}) for part in parts],
        }
    )


def _notes(results: Sequence[Result]) -> list[str]:
    return list(dict.fromkeys(note for result in results for note in result.notes))


def _ranked_in_turn(results: Sequence[Result]) -> list[Candidate]:
    """All their candidates, with each result's ranks following the last one's."""
    candidates, ranks = [], count(1)
    for result in results:
        new = {rank: next(ranks) for rank in sorted(c.rank for c in result.candidates if c.rank)}
        candidates += [c.model_copy(update={"rank": new.get(c.rank or 0)}) for c in result.candidates]
    return candidates
