"""A stand-in model that looks at pixels. It knows saturated squares ("markers") on a grey ground."""

import io
import json
import math
import re
from functools import lru_cache

import numpy as np
from PIL import Image, ImageChops

COLOURS = {"red": (255, 0, 0), "blue": (0, 0, 255), "green": (0, 255, 0), "yellow": (255, 255, 0)}
FINDABLE, READABLE = 6, 48
"""The least side, in the pixels that it is shown, at which it notices a marker and can tell its colour."""


def qwen_size(width, height, max_pixels, patch=28):
    columns, rows = round(width / patch), round(height / patch)
    if columns * rows * patch**2 > max_pixels:
        shrink = math.sqrt(width * height / max_pixels)
        columns, rows = (max(1, math.floor(side / shrink / patch)) for side in (width, height))
    return max(columns, 1) * patch, max(rows, 1) * patch


@lru_cache(64)
def look(jpeg):
    """The picture's size, and each colour's box as shares of it."""
    image = Image.open(io.BytesIO(jpeg))
    size = image.size
    if size[0] * size[1] > 4e6:
        image.draft("RGB", (size[0] // 2, size[1] // 2))
    red, green, blue = image.convert("RGB").split()
    spread = ImageChops.lighter(ImageChops.difference(red, green), ImageChops.difference(green, blue))
    found = spread.point(lambda value: 255 * (value > 120)).getbbox()
    markers = {}
    if found:
        pixels = np.asarray(image.convert("RGB").crop(found)).astype(np.int16)
        for name, colour in COLOURS.items():
            rows, columns = np.nonzero((abs(pixels - np.array(colour, np.int16)) < 70).all(2))
            if len(rows):
                x1, y1 = columns.min() + found[0], rows.min() + found[1]
                x2, y2 = columns.max() + 1 + found[0], rows.max() + 1 + found[1]
                markers[name] = (x1 / image.width, y1 / image.height, x2 / image.width, y2 / image.height)
    return size, markers


def kind_of(text, has_image, body):
    if not has_image:
        return "plan" if "New message:" in text else "names" if "Copy the physical" in text else "text"
    cues = {"bbox": "locate", "Answer Yes or No": "probe", "5 regions": "quadrant"}
    return next((kind for cue, kind in cues.items() if cue in text), "answer")


def one_of(word, chance, rivals):
    """A token as (text, {text: probability})."""
    return word, {word: chance} | {rival: (1 - chance) / len(rivals) for rival in rivals}


def said(text, chance=0.999):
    return [one_of(word, chance, ["~", "^", "%", "@", "&"]) for word in re.findall(r"\s*\w+|\s*\S|\s+", text)]


def things_in(text):
    return list(dict.fromkeys(re.findall(rf"(?:(?:{'|'.join(COLOURS)}) )?marker|giraffe", text)))


KINDS = {
    "chat": r"^(thanks|hello)",
    "count": r"^how many",
    "presence": r"^is there|^which .* has",
    "where": r"^where is",
    "relation": r"\b(left|right|above|below)\b",
    "transcribe": r"^copy out",
    "scene": r"season|^describe",
}


def plan_for(text):
    """Only the four fields that every plan has. "It" is the marker."""
    question = re.sub(r"(?<=colour is )it\b", "the marker", text.rpartition("New message:\n")[2])
    kind = next((kind for kind, cue in KINDS.items() if re.search(cue, question, re.IGNORECASE)), "detail")
    images = [1] if "first" in question else []
    return {"kind": kind, "question": question, "targets": things_in(question), "images": images}


def reply_to(kind, text, markers, frame, convention):
    if kind == "plan":
        return said(json.dumps(plan_for(text), ensure_ascii=False))
    if kind in ("names", "text"):
        return said(", ".join(things_in(text)) or "none")
    boxes = {
        name: (x1 * frame[0], y1 * frame[1], x2 * frame[0], y2 * frame[1])
        for name, (x1, y1, x2, y2) in markers.items()
    }
    named = re.findall(rf"({'|'.join(COLOURS)}) (?:marker|square)", text)
    meant = {name: box for name, box in boxes.items() if name in named or (not named and "marker" in text)}
    side = {name: min(box[2] - box[0], box[3] - box[1]) for name, box in meant.items()}
    seen = {name: box for name, box in meant.items() if side[name] >= FINDABLE}
    if kind == "locate":
        return said(_written(seen, frame, convention))
    if kind == "probe":
        return [one_of("Yes", 0.97, ["No"]) if seen else one_of("No", 0.98, ["Yes"])]
    if kind == "quadrant":
        x1, y1, *_ = next(iter(markers.values()), (0, 0))
        return said(str(1 + (x1 > 0.49) + 2 * (y1 > 0.49)))
    return _answer(text, [name for name in meant if side[name] >= READABLE])


def _written(boxes, frame, convention):
    entries = []
    for name, box in boxes.items():
        if convention != "pixels":
            box = [edge / side * 1000 for edge, side in zip(box, frame * 2, strict=True)]
        x1, y1, x2, y2 = map(round, box)
        numbers = [y1, x1, y2, x2] if convention == "y_first" else [x1, y1, x2, y2]
        entries.append(f'{{"bbox_2d": {numbers}, "label": "{name} marker"}}')
    return f"```json\n[{', '.join(entries)}]\n```"


def _answer(text, readable):
    """Sure and right about a marker that it can read; otherwise an unsure and wrong guess."""
    options = {option: letter for letter, option in re.findall(r"^([A-Z])\. (.+)$", text, re.MULTILINE)}
    words = list(options) or ["grey", "white", *COLOURS]
    if re.search("^Is there", text, re.MULTILINE):
        words, readable = ["no", "yes"], ["yes"] if readable else []
    right = next((word for word in readable if word in words), None)
    word = right or next((word for word in words if word not in COLOURS), words[0])
    token = one_of(
        options.get(word, word), 0.99 if right else 0.55, [options.get(w, w) for w in words if w != word]
    )
    return [*said("It is small.\nAnswer: ", 0.5), token] if "step by step" in text else [token]
