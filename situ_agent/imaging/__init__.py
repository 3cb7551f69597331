"""Opening images, and the geometry and rendering of views."""

from situ_agent.imaging.access import Access
from situ_agent.imaging.box import Box, Size
from situ_agent.imaging.photo import ImageInput, Photo
from situ_agent.imaging.render import Renderer, data_url
from situ_agent.imaging.view import Detail, View

__all__ = ["Access", "Box", "Detail", "ImageInput", "Photo", "Renderer", "Size", "View", "data_url"]
