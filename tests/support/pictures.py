"""Test images: markers on grey."""

import base64
import io
from functools import cache

from PIL import Image

from situ_agent import Box
from tests.support.eyes import COLOURS

EIGHT_K = (7680, 4320)
CORNER = Box(7400, 4100, 7460, 4160)
MEDIUM = (1600, 1200)
SPOT = Box(1300, 900, 1330, 930)
PAIR = {"red": Box(200, 1500, 230, 1530), "blue": Box(2500, 300, 2530, 330)}
QUESTION = "What colour is the marker?"
OPTIONS = ["grey", "red", "blue", "green"]


def scene(size=MEDIUM, **markers):
    image = Image.new("RGB", size, (120, 120, 120))
    for colour, box in markers.items():
        image.paste(COLOURS[colour], box)
    return image


def encoded(image, format="JPEG", **options):
    file = io.BytesIO()
    image.save(file, format, **({"quality": 95, "subsampling": 0} if format == "JPEG" else {}) | options)
    return file.getvalue()


@cache
def marked(colour="blue", size=MEDIUM, box=SPOT):
    return encoded(scene(size, **{colour: box}))


@cache
def textured_8k():
    """As large a file as a real photo, and as slow to decode."""
    grain = Image.effect_noise((1920, 1080), 30).resize(EIGHT_K, Image.Resampling.BILINEAR).convert("RGB")
    grain.paste(COLOURS["blue"], CORNER)
    return encoded(grain, quality=90)


def as_url(data):
    return "data:image/jpeg;base64," + base64.b64encode(data).decode()


def asking(text, *images):
    blocks = [{"type": "image_url", "image_url": {"url": as_url(image)}} for image in images]
    return {"role": "user", "content": [{"type": "text", "text": text}, *blocks]}
