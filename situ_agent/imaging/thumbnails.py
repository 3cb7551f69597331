"""Small copies of images, for traces."""

import io

from PIL import Image

from situ_agent.imaging.render import to_jpeg


def thumbnail_of_file(jpeg: bytes, long_side: int) -> bytes:
    """For JPEGs that we made ourselves, which are upright and decode quickly at a reduced size."""
    image = Image.open(io.BytesIO(jpeg))
    image.thumbnail((long_side, long_side))
    return to_jpeg(image, 60, "4:2:0")
