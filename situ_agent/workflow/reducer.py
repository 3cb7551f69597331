"""From the candidates of all paths to one result."""

from collections.abc import Sequence

from situ_agent.errors import SituError, Unavailable
from situ_agent.imaging import Box, Size
from situ_agent.results import Candidate, Result, Usage
from situ_agent.selection import Selector, answer_key, by_evidence, confidence, evidence_score

_SAW_NOTHING = 0.05
"""Below this support, an answer is a guess about something that the view does not show."""


def latest(by_stage: Sequence[Sequence[Candidate]]) -> Sequence[Candidate]:
    """One path's candidates: those of the last stage in which it answered, or else in which it ran."""
    ran = [stage for stage in by_stage if stage]
    answered = [stage for stage in ran if any(c.status == "answered" for c in stage)]
    if not answered:
        return ran[-1] if ran else []
    return [*answered[-1], *(c for c in ran[-1] if c.status == "failed" and ran[-1] is not answered[-1])]


def reduce(
    candidates: list[Candidate], selector: Selector, size: Size, usage: Usage, notes: list[str]
) -> Result:
    answered = [c for c in candidates if c.status == "answered"]
    unseen = [c for c in candidates if c.status == "not_found" and c.samples and c.view and c.view.is_whole]
    if unseen and all(c.support is not None and c.support < _SAW_NOTHING for c in answered):
        winner, sureness = unseen[0], 0.0
        notes = [*notes, "No view showed what the question asks about."]
    elif answered:
        winner = selector(answered)
        if not isinstance(winner, Candidate) or winner.status != "answered":
            raise SituError("The selector must return one of the candidates that it is given.")
        sureness = confidence(winner, answered)
    else:
        raise _no_answer(candidates)
    failed = dict.fromkeys(f"{c.path} failed: {c.error}" for c in candidates if c.status == "failed")
    return Result(
        answer=winner.answer or "",
        choice=winner.choice,
        uncertainty=winner.uncertainty or 0.0,
        confidence=sureness,
        path=winner.path,
        evidence=_evidence(winner, answered),
        image_size=size,
        notes=[*notes, *failed],
        candidates=_ranked(candidates, winner, selector),
        usage=usage,
    )


def _evidence(winner: Candidate, answered: list[Candidate]) -> list[Box]:
    """The winner's boxes or, where it located nothing, those of the best path that agrees with it."""
    agreeing = [c for c in answered if answer_key(c.answer) == answer_key(winner.answer) and c.boxes]
    seen = [c for c in agreeing if c.support is None or c.support >= _SAW_NOTHING]
    return winner.boxes or (by_evidence(seen).boxes if seen else [])


def _ranked(candidates: list[Candidate], winner: Candidate, selector: Selector) -> list[Candidate]:
    # A selector may return a copy that reports another sample.
    chosen = next((c for c in candidates if (c.path, c.view) == (winner.path, winner.view)), None)
    others = [c for c in candidates if c.status == "answered" and c is not chosen]
    others.sort(key=lambda c: -evidence_score(c) if selector is by_evidence else c.uncertainty or 0.0)
    ranks = {id(c): rank for rank, c in enumerate([chosen, *others], 1)}
    return [(winner if c is chosen else c).model_copy(update={"rank": ranks.get(id(c))}) for c in candidates]


def _no_answer(candidates: list[Candidate]) -> SituError:
    reasons: dict[str, list[str]] = {}
    for candidate in [c for c in candidates if c.status != "skipped"] or candidates:
        reasons.setdefault(candidate.error or candidate.status, []).append(candidate.path)
    causes = " ".join(f"{', '.join(dict.fromkeys(paths))}: {reason}" for reason, paths in reasons.items())
    kind = Unavailable if any(c.retryable for c in candidates) else SituError
    return kind(f"No path gave an answer. {causes}")
