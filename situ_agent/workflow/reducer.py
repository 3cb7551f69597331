"""From the candidates of all paths, for one question about one image, to a result."""

from collections.abc import Sequence

from situ_agent.errors import SituError, Unavailable
from situ_agent.imaging import Box
from situ_agent.perception.counting import as_digits
from situ_agent.perception.scene import INCOMPLETE_SEARCH
from situ_agent.perception.tuning import TUNING
from situ_agent.results import Candidate, Result
from situ_agent.selection import answer_key, by_evidence, confidence, default_calibration, evidence_scores
from situ_agent.workflow.settings import Settings
from situ_agent.workflow.subjects import Subject

_KINDS_ANSWERED_BY_ABSENCE = ("presence", "count", "scene")


def latest(by_stage: Sequence[Sequence[Candidate]]) -> Sequence[Candidate]:
    """One path's candidates: those of the last stage in which it answered, or else in which it ran."""
    ran = [stage for stage in by_stage if stage]
    answered = [stage for stage in ran if any(c.status == "answered" for c in stage)]
    if not answered:
        return ran[-1] if ran else []
    return [*answered[-1], *(c for c in ran[-1] if c.status == "failed" and ran[-1] is not answered[-1])]


def has_seen(candidate: Candidate) -> bool:
    """Whether its view is known to show the thing. Without a search, as under `paper`, that is assumed."""
    return candidate.support is None or candidate.support > TUNING.unverified_support


def reduce(candidates: list[Candidate], subject: Subject, notes: list[str], settings: Settings) -> Result:
    """Raises `SituError` if no path has anything to say."""
    calibration = settings.calibration or default_calibration(settings.model.family.name)
    answered = _trusted([c for c in candidates if c.status == "answered"])
    notes = [*notes, *subject.notes, *_failures(candidates)]
    is_complete = not any(note.startswith(INCOMPLETE_SEARCH) for note in notes)
    is_complete = is_complete and not any(c.status == "failed" for c in candidates)
    unreadable = [c for c in candidates if c.status == "unusable" and c.doubt]
    is_absent = _is_absent(candidates, answered + unreadable, subject)

    denials = [c for c in candidates if c.status == "not_found" and c.samples and c.view and c.view.is_whole]
    if answered and not (is_absent and denials):
        is_by_evidence = settings.selector is by_evidence
        winner = by_evidence(answered, calibration) if is_by_evidence else settings.selector(answered)
        if not isinstance(winner, Candidate) or winner.status != "answered":
            raise SituError("The selector must return one of the candidates that it is given.")
        sureness = confidence(winner, answered, calibration)
        scores = evidence_scores(answered, calibration) if is_by_evidence else None
    elif unreadable or (is_absent and (is_complete or denials)):
        winner = next(iter(denials or unreadable or [c for c in candidates if c.status == "not_found"]))
        sureness, answered, scores = 0.0, [], None
    else:
        raise no_answer(candidates)

    result = Result(
        answer=_short_answer(winner, subject),
        choice=winner.choice,
        uncertainty=winner.uncertainty or 0.0,
        confidence=sureness,
        path=winner.path,
        evidence=_evidence(winner, answered),
        image=subject.image,
        page=subject.photo.page,
        image_size=subject.photo.size,
        notes=list(dict.fromkeys(notes)),
        candidates=_ranked(candidates, winner, answered, scores),
    )
    doubts = [
        winner,
        *(c for c in unreadable if c.support is not None and c.support >= (winner.support or 0)),
    ]
    if subject.plan.is_untranslated and not _holds_in_any_language(winner):
        result.status = "unsure"
        result.reason = "This small model may not have understood the question. Ask it in English."
    elif is_absent:
        thing = " or the ".join(subject.plan.targets)
        missed = f"The {thing} was not seen" if thing else "What the question asks about was not seen"
        result.status = "not_found" if is_complete else "unsure"
        result.reason = (
            f"{missed} in any view." if is_complete else f"{missed}, but the search was incomplete."
        )
        result.evidence, result.confidence = [], 0.0
    elif doubt := next((c.doubt for c in doubts if c.doubt), None):
        result.status, result.reason = "unsure", doubt
    elif any(c.samples[0].is_checked for c in answered) and not winner.samples[0].is_checked:
        result.status, result.reason = "unsure", "The reply from the close-up may not be an answer."
    elif subject.plan.kind in ("presence", "count") and not subject.plan.is_doubtful and not has_seen(winner):
        result.status, result.reason = (
            "unsure",
            "No close look confirmed it, and small things are easy to miss.",
        )
    elif sureness < settings.min_confidence:
        result.status = "unsure"
        result.reason = f"The confidence of {sureness:.2f} is under {settings.min_confidence:g}."
    return result


def _trusted(answered: list[Candidate]) -> list[Candidate]:
    """A reply that may be a refusal loses to any other, unless only such replies saw the thing."""
    checked = [c for c in answered if c.samples[0].is_checked]
    if any(map(has_seen, answered)) and not any(map(has_seen, checked)):
        return answered
    return checked or answered


def _holds_in_any_language(winner: Candidate) -> bool:
    """The text scout matches a question to a page by meaning, so the model need not understand it."""
    is_clear = winner.support is None or winner.support >= TUNING.clear_reading
    return winner.path == "transcribe" or (winner.path == "read" and is_clear)


def _short_answer(winner: Candidate, subject: Subject) -> str:
    is_count = subject.plan.kind == "count" and not subject.plan.is_doubtful and not winner.choice
    return as_digits(winner.answer or "") if is_count else winner.answer or ""


def _is_absent(candidates: list[Candidate], sightings: list[Candidate], subject: Subject) -> bool:
    """Whether the thing was looked for, or denied, and no view showed it."""
    was_denied = any(c.status == "not_found" for c in candidates)
    if not sightings:
        return was_denied
    if subject.plan.kind in _KINDS_ANSWERED_BY_ABSENCE or any(map(has_seen, sightings)):
        return False
    searched = [c for c in sightings if c.view and not c.view.is_whole and c.view.support is not None]
    # A probe that names no thing, and only repeats the question, says no to much that is there.
    return was_denied or (
        bool(searched and subject.plan.targets) and all((c.support or 0) < TUNING.unseen for c in searched)
    )


def _failures(candidates: list[Candidate]) -> list[str]:
    failed = [f"{c.path} failed: {c.error}" for c in candidates if c.status == "failed"]
    # With no view, it ended in an action: the search could not read the model's replies.
    unread = [c.error for c in candidates if c.status == "unusable" and not c.view and not c.doubt]
    return [*failed, *(f"{INCOMPLETE_SEARCH} {error}" for error in unread)]


def _evidence(winner: Candidate, answered: list[Candidate]) -> list[Box]:
    """The winner's boxes or, where it located nothing, those of the best path that agrees with it."""
    agreeing = [c for c in answered if answer_key(c.answer) == answer_key(winner.answer) and c.boxes]
    seen = [c for c in agreeing if c.support is None or c.support >= TUNING.unseen]
    return winner.boxes or (by_evidence(seen).boxes if seen else [])


def _ranked(
    candidates: list[Candidate], winner: Candidate, answered: list[Candidate], scores: list[float] | None
) -> list[Candidate]:
    # A selector may return a copy that reports another sample.
    chosen = next((c for c in answered if c is winner), None) or next(
        (c for c in answered if (c.path, c.view) == (winner.path, winner.view)), None
    )
    merits = dict(zip(map(id, answered), scores or [-(c.uncertainty or 0.0) for c in answered], strict=True))
    order = sorted(answered, key=lambda c: (c is not chosen, -merits[id(c)]))
    ranks = {id(c): rank for rank, c in enumerate(order, 1)}
    return [(winner if c is chosen else c).model_copy(update={"rank": ranks.get(id(c))}) for c in candidates]


def no_answer(candidates: list[Candidate]) -> SituError:
    reasons: dict[str, list[str]] = {}
    for candidate in [c for c in candidates if c.status != "skipped"] or candidates:
        reasons.setdefault(candidate.error or candidate.status, []).append(candidate.path)
    causes = " ".join(f"{', '.join(dict.fromkeys(paths))}: {reason}" for reason, paths in reasons.items())
    kind = Unavailable if any(c.retryable for c in candidates) else SituError
    return kind(f"No path gave an answer. {causes or 'The preset has none for this kind of question.'}")
