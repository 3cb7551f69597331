"""`situ check`: try a model on a generated image, and say what works and what would fix the rest."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import nullcontext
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
_CLOSE_UP = Box(2300, 1200, 3400, 2000)
_NAME = "red square"
_QUESTION = f"Where is the {_NAME}?"

Outcome = tuple[Literal["ok", "limited", "failed"], str, str]


class Finding(BaseModel):
    check: str
    status: Literal["ok", "limited", "failed"]
    detail: str
    fix: str = ""


async def check_model(model: VisionModel, timeout: float) -> list[Finding]:
    """One finding each for the family, logprobs, box alignment and limits, all within `timeout` seconds."""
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
        # A server may shrink large images and enlarge small ones.
        large = await scene.boxes(scene.image, _NAME, "full")
        small = await scene.boxes(scene.image.crop(_CLOSE_UP), _NAME, "refine")
    except NotFound as error:
        return "failed", str(error), "Pass --family unknown to locate by probes."
    except Unusable as error:
        return "failed", str(error), "Pass the right --family, or --family unknown to locate by probes."
    overlap = min(max(box.iou(_MARKER) for box in boxes) for boxes in (large, small))
    detail = f"The box overlaps the {_NAME} with IoU {overlap:.2f}, in the worse of a large and a small view."
    return ("ok", detail, "") if overlap > 0.5 else ("failed", detail, "Pass the right --family.")


async def _limits(scene: Scene) -> Outcome:
    model = scene.sender.model
    if not isinstance(model, ServedModel):
        return "ok", "The embedded model has no server limits.", ""
    request = Request("What colour is the square?", prefix="Answer:", max_tokens=1, samples=2, temperature=1)
    reply = await scene.send("check", request, [(scene.image, "probe")] * 2)
    limits = model.limits
    unlimited = FAMILIES.get(scene.family.name, scene.family).max_pixels
    is_cramped = scene.family.max_pixels < unlimited and not limits.pixels
    left_out = ", ".join(sorted(limits.refused - {"n", "continue_final_message"}))
    met = [
        (is_cramped, f"a context of {limits.context} tokens, so views are smaller", "--max-model-len 32768"),
        (limits.pixels, f"shrinks images to about {(limits.pixels or 0) / 1e6:.1f} MP", "no max_pixels"),
        (limits.enlarges, "enlarges small images", "no min_pixels"),
        (not limits.takes_several_images, "one image a prompt", """--limit-mm-per-prompt '{"image":2}'"""),
        (reply.requests > 1, "one sample a request", ""),
        ("continue_final_message" in limits.refused, "no assistant prefix", ""),
        (left_out, f"refuses {left_out}", ""),
    ]
    found = [(what, flag) for is_met, what, flag in met if is_met]
    if not found:
        return "ok", f"None in the way (max_model_len {limits.context or 'not stated'}).", ""
    flags = ", ".join(flag for _, flag in found if flag)
    detail = f"Adapted to: {'; '.join(what for what, _ in found)}."
    if flags and limits.owner == "vllm":
        return "limited", detail, f"Start vLLM with {flags}."
    return "limited", detail, "None is needed. docs/deployment.md lists the best flags for each server."


_CHECKS: dict[str, Callable[[Scene], Coroutine[Any, Any, Outcome]]] = {
    "family": _family,
    "logprobs": _logprobs,
    "box alignment": _boxes,
    "limits": _limits,
}
