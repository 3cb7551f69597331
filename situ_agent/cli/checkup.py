"""`situ check`: try a model on a generated image, and say what works and what would fix the rest."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import nullcontext, suppress
from typing import Any, Literal

from PIL import Image, ImageDraw
from pydantic import BaseModel

from situ_agent.errors import NotFound, SituError, Unusable
from situ_agent.imaging import Box, Photo
from situ_agent.models import FAMILIES, Request, VisionModel
from situ_agent.models.served.model import ServedModel
from situ_agent.perception.deadline import Deadline
from situ_agent.perception.scene import Scene
from situ_agent.perception.sender import Sender
from situ_agent.question import Question
from situ_agent.results import Plan

_SIZE = (3840, 2160)
_MARKER = Box(3000, 1560, 3300, 1860)
"""Far from the origin and off the diagonal, where a wrong scale or order of axes shows most."""
_NAME = "red square"
_QUESTION = f"Where is the {_NAME}?"

Outcome = tuple[Literal["ok", "limited", "failed"], str, str]


class Finding(BaseModel):
    check: str
    status: Literal["ok", "limited", "failed"]
    detail: str
    fix: str = ""


async def check_model(model: VisionModel, timeout: float) -> list[Finding]:
    image = Image.new("RGB", _SIZE, (128, 128, 128))
    ImageDraw.Draw(image).rectangle(_MARKER, (255, 0, 0))
    photo = await asyncio.to_thread(Photo.open, image)
    sender = Sender(model, Deadline(timeout, counts_queue=True), budget=None)
    with sender.deadline.loading() if model.is_embedded else nullcontext():
        await sender.deadline.race(model.ready())
    await sender.decode(photo)
    scene, findings = Scene(Question(_QUESTION), Plan(question=_QUESTION), photo.view, sender), []
    for name, check in _CHECKS.items():
        try:
            status, detail, fix = await scene.deadline.race(check(scene))
        except SituError as error:
            status, detail, fix = "failed", str(error), ""
        findings.append(Finding(check=name, status=status, detail=detail, fix=fix))
    return findings


async def _family(scene: Scene) -> Outcome:
    detail = f"{scene.sender.model.name} is of the family {scene.family.name}."
    if scene.family.name != "unknown":
        return "ok", detail, ""
    return (
        "limited",
        f"{detail} It locates by probes.",
        f"If it is one of {', '.join(FAMILIES)}, pass --family.",
    )


async def _logprobs(scene: Scene) -> Outcome:
    started = time.monotonic()
    chance = await scene.probe(scene.image.crop(_MARKER.padded(200)), _NAME)
    detail = f"P(yes) is {chance:.2f} for a {_NAME} in plain view, after {time.monotonic() - started:.1f} s."
    return ("ok", detail, "") if chance > 0.5 else ("limited", detail, "Check that the model takes images.")


async def _boxes(scene: Scene) -> Outcome:
    if not scene.family.boxes:
        return "ok", "This family gives no boxes, and is asked for none.", ""
    try:
        overlap = max(box.iou(_MARKER) for box in await scene.boxes(scene.image, None, "full"))
    except (NotFound, Unusable) as error:
        return "failed", str(error), "Pass --family unknown to locate by probes."
    detail = f"The box overlaps the {_NAME} with IoU {overlap:.2f}."
    fix = "Pass the right --family, and start vLLM with --enable-prompt-tokens-details and no max_pixels."
    return ("ok", detail, "") if overlap > 0.5 else ("failed", detail, fix)


async def _limits(scene: Scene) -> Outcome:
    model = scene.sender.model
    if not isinstance(model, ServedModel):
        return "ok", "The embedded model has no server limits.", ""
    request = Request("What colour is the square?", prefix="Answer:", max_tokens=1, samples=2, temperature=1)
    reply = await scene.send("check", request, [(scene.image, "probe")] * 2)
    limits = model.limits
    unlimited = scene.family.max_pixels
    with suppress(KeyError):
        unlimited = FAMILIES[scene.family.name].max_pixels
    is_cramped = scene.family.max_pixels < unlimited and not limits.pixels
    met = [
        (is_cramped, f"a context of {limits.context} tokens, so views are smaller", "--max-model-len 32768"),
        (limits.pixels, f"shrinks images to about {(limits.pixels or 0) / 1e6:.1f} MP", "no max_pixels"),
        (not limits.takes_several_images, "one image a prompt", """--limit-mm-per-prompt '{"image":2}'"""),
        (reply.requests > 1, "one sample a request", ""),
        ("continue_final_message" in limits.refused, "no assistant prefix", ""),
    ]
    found = [(what, flag) for is_met, what, flag in met if is_met]
    if not found:
        return "ok", f"None in the way (max_model_len {limits.context or 'not stated'}).", ""
    flags = ", ".join(flag for _, flag in found if flag)
    detail = f"Adapted to: {'; '.join(what for what, _ in found)}."
    return "limited", detail, f"Start vLLM with {flags}." if flags else "vLLM has no such limit."


_CHECKS: dict[str, Callable[[Scene], Coroutine[Any, Any, Outcome]]] = {
    "family": _family,
    "logprobs": _logprobs,
    "box alignment": _boxes,
    "limits": _limits,
}
