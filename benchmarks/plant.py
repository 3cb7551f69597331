"""Plants small labelled things in photos, and writes a data set for `situ eval`.

    python -m benchmarks.plant PHOTOS OUT --images 12 --seed 1

Each image gets a sign, a coloured object and a second object, and a question about each: what the sign
says, the object's colour, and how the two objects lie. OUT/options.jsonl has options; OUT/open.jsonl
has the same questions without them.
"""

import argparse
import json
import random
from collections.abc import Callable
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from situ_agent.imaging import Box, Photo

WIDTHS = (2048, 3840, 5120, 7680)
WORDS = (
    "BAKERY",
    "HOTEL",
    "MUSEUM",
    "GARAGE",
    "SCHOOL",
    "MARKET",
    "CINEMA",
    "HARBOR",
    "TAXI",
    "DINER",
    "FERRY",
)
COLOURS = {
    "red": (215, 30, 30),
    "blue": (30, 80, 220),
    "green": (30, 160, 50),
    "yellow": (250, 215, 20),
    "purple": (135, 45, 175),
    "orange": (250, 130, 15),
}
CANVAS = 400
INK = (25, 25, 25)

Colour = tuple[int, int, int]


def umbrella(pen: ImageDraw.ImageDraw, colour: Colour) -> None:
    pen.line((200, 20, 200, 340), INK, 12)
    pen.arc((140, 300, 206, 380), 0, 180, INK, 12)
    pen.pieslice((10, 45, 390, 385), 180, 360, colour, INK, 5)
    pen.arc((120, 45, 280, 385), 180, 360, INK, 4)


def balloon(pen: ImageDraw.ImageDraw, colour: Colour) -> None:
    pen.line((200, 280, 185, 320, 212, 360, 195, 398), INK, 6, "curve")
    pen.polygon((200, 262, 180, 296, 220, 296), colour, INK)
    pen.ellipse((90, 5, 310, 275), colour, INK, 4)
    pen.ellipse((130, 50, 162, 105), "white")


def car(pen: ImageDraw.ImageDraw, colour: Colour) -> None:
    pen.polygon((70, 195, 125, 110, 270, 110, 335, 195), colour, INK, 4)
    pen.rounded_rectangle((5, 185, 395, 275), 28, colour, INK, 4)
    pen.polygon((103, 185, 137, 126, 190, 126, 190, 185), (205, 225, 235))
    pen.polygon((205, 185, 205, 126, 260, 126, 303, 185), (205, 225, 235))
    for x in (95, 305):
        pen.circle((x, 275), 42, INK)
        pen.circle((x, 275), 19, "silver")


def flag(pen: ImageDraw.ImageDraw, colour: Colour) -> None:
    top = (70, 40, 150, 20, 260, 60, 360, 35)
    pen.polygon((*top, 360, 215, 260, 240, 150, 200, 70, 220), colour, INK, 4)
    pen.line((66, 15, 66, 398), INK, 14)


def mug(pen: ImageDraw.ImageDraw, colour: Colour) -> None:
    pen.ellipse((230, 130, 385, 300), None, colour, 32)
    pen.rounded_rectangle((40, 85, 290, 360), 40, colour, INK, 4)
    pen.ellipse((40, 60, 290, 130), (70, 42, 22), "white", 10)


THINGS: dict[str, Callable[[ImageDraw.ImageDraw, Colour], None]] = {
    draw.__name__: draw for draw in (umbrella, balloon, car, flag, mug)
}


def sticker(draw: Callable[[ImageDraw.ImageDraw], None]) -> Image.Image:
    image = Image.new("RGBA", (CANVAS, CANVAS))
    draw(ImageDraw.Draw(image))
    return image.crop(image.getbbox())


def sign(text: str) -> Image.Image:
    def draw(pen: ImageDraw.ImageDraw) -> None:
        pen.line((200, 190, 200, 330), (90, 90, 90), 16)
        pen.rounded_rectangle((4, 40, 396, 200), 14, "white", INK, 9)
        font = ImageFont.load_default(78 if len(text) > 3 else 120)
        pen.text((200, 120), text, INK, font, anchor="mm", stroke_width=2)

    return sticker(draw)


def place(photo: Image.Image, thing: Image.Image, taken: list[Box], dice: random.Random) -> Box:
    """Paste at 2 to 3% of the photo's long side: under 0.15% of its area."""
    side = round(max(photo.size) * dice.uniform(0.02, 0.03))
    thing.thumbnail((side, side), Image.Resampling.LANCZOS)
    while True:
        x, y = dice.randrange(photo.width - thing.width), dice.randrange(photo.height - thing.height)
        box = Box(x, y, x + thing.width, y + thing.height)
        if not any(box.padded(2 * side).overlap(other) for other in taken):
            photo.paste(thing, (x, y), thing)
            taken.append(box)
            return box


def plant(photo: Image.Image, dice: random.Random) -> list[dict[str, object]]:
    taken: list[Box] = []
    is_word = dice.random() < 0.5
    texts = dice.sample(WORDS, 4) if is_word else [str(number) for number in dice.sample(range(12, 990), 4)]
    colours, (first, second) = dice.sample(list(COLOURS), 5), dice.sample(list(THINGS), 2)
    at_sign = place(photo, sign(texts[0]), taken, dice)
    one = place(photo, sticker(lambda pen: THINGS[first](pen, COLOURS[colours[0]])), taken, dice)
    other = place(photo, sticker(lambda pen: THINGS[second](pen, COLOURS[colours[4]])), taken, dice)
    across, down = (a - b for a, b in zip(one.centre, other.centre, strict=True))
    if abs(across) > abs(down):
        relation, sides = "on the left or right side of", ["left", "right"][:: 1 if across < 0 else -1]
    else:
        relation, sides = "above or below", ["above", "below"][:: 1 if down < 0 else -1]
    asked = [
        ("text", f"What {'word' if is_word else 'number'} is written on the sign?", texts, [at_sign]),
        ("attribute", f"What is the colour of the {first}?", colours[:4], [one]),
        ("spatial", f"Is the {first} {relation} the {second}?", sides, [one, other]),
    ]
    return [
        {"question": question, "options": dice.sample(options, len(options)), "answer": options[0]}
        | {"kind": kind, "boxes": boxes}
        for kind, question, options, boxes in asked
    ]


def generate(photos: Path, out: Path, images: int, seed: int) -> None:
    dice = random.Random(seed)
    files = sorted(file for file in photos.iterdir() if file.suffix.lower() in Image.registered_extensions())
    if not files:
        raise SystemExit(f"{photos} holds no photos.")
    dice.shuffle(files)
    out.mkdir(parents=True, exist_ok=True)
    rows = []
    for number in range(images):
        photo = Photo.open(files[number % len(files)]).decode()
        scale = WIDTHS[number % len(WIDTHS)] / max(photo.size)
        photo = photo.resize((round(photo.width * scale), round(photo.height * scale)))
        name = f"{seed}-{number}"
        rows += [{"id": f"{name}-{row['kind']}", "image": f"{name}.jpg"} | row for row in plant(photo, dice)]
        photo.save(out / f"{name}.jpg", quality=92)
    for name, left_out in (("options", None), ("open", "options")):
        lines = (json.dumps({key: value for key, value in row.items() if key != left_out}) for row in rows)
        (out / f"{name}.jsonl").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--images", type=int, default=12)
    parser.add_argument("--seed", type=int, default=1)
    generate(**vars(parser.parse_args()))
