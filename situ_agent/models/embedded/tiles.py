"""SmolVLM's vision encoder, one tile at a time, which keeps its memory small."""

from typing import Any

import torch
from PIL import Image, ImageDraw
from torch.nn.functional import interpolate

EXAMPLE_SIDE = 384
"""The example that calibrates int8 is a small tile, which halves the wait for it."""


def encode_tile(model: Any, pixels: torch.Tensor) -> torch.Tensor:
    """The image tokens of one square tile. They are as many for a small tile as for a full one."""
    vision = model.vision_model
    patches = vision.embeddings.patch_embedding(pixels[None])
    full, own = vision.embeddings.num_patches_per_side, patches.shape[-1]
    places = vision.embeddings.position_embedding.weight.T.reshape(1, -1, full, full)
    patches += interpolate(places, (own, own), mode="bicubic")
    hidden = vision.encoder(inputs_embeds=patches.flatten(2).mT.contiguous()).last_hidden_state
    grid = vision.post_layernorm(hidden).mT.reshape(1, -1, own, own)
    # The language model reads positions from the order of a full grid, so the grid is stretched back.
    stretched = interpolate(grid, (full, full), mode="nearest-exact")
    tokens: torch.Tensor = model.connector(stretched.flatten(2).mT.contiguous())[0]
    return tokens


def example_picture() -> Image.Image:
    """Edges, colours and text: enough to show the range of the model's activations."""
    fractal = Image.effect_mandelbrot((EXAMPLE_SIDE, EXAMPLE_SIDE), (-0.8, -0.3, -0.5, 0.0), 120)
    ramps = (ramp("L").resize(fractal.size) for ramp in (Image.linear_gradient, Image.radial_gradient))
    picture = Image.merge("RGB", [fractal, *ramps])
    pen = ImageDraw.Draw(picture)
    pen.ellipse((240, 40, 340, 140), "red", "black", 3)
    pen.rectangle((30, 270, 250, 340), "white")
    pen.text((45, 285), "OPEN 24", "black", font_size=40)
    return picture
