"""The pictures in a result's report."""

from situ_agent.errors import InputError
from situ_agent.imaging import Photo, Renderer, View, data_url
from situ_agent.results import Result

_NO_IMAGE = "The pictures need the image: call result.about(image, question) before to_html()."
_OTHER_IMAGE = (
    "The pictures need the image that answered, and this is another. "
    "Call result.about(image, question) with the file that was asked about."
)


class Pictures:
    """Draws those views of a result that come from one file. Views of other images are left out.

    Attributes:
        whole: All of the image or page that answered, if it can be drawn.
        why_missing: Why it cannot, with the fix. None for a result that looked at no image.
    """

    def __init__(self, result: Result, photo: Photo | None) -> None:
        self.whole: View | None = None
        self.why_missing: str | None = None
        self._renderers: dict[str, Renderer] = {}
        by_rank = sorted(result.candidates, key=lambda candidate: candidate.rank != 1)
        views = [candidate.view for candidate in by_rank if candidate.view]
        if not photo:
            self.why_missing = _NO_IMAGE if views else None
            return
        try:
            self._open_pages(photo, views)
        except InputError as error:  # The file has gone or changed since the question.
            self.why_missing = f"The pictures need the image. {error}"
            return
        if views and views[0].image in self._renderers:
            self.whole = self._renderers[views[0].image].photo.view
        elif views:
            self.why_missing = _OTHER_IMAGE

    def _open_pages(self, photo: Photo, views: list[View]) -> None:
        for key, number in {view.image: view.page for view in views}.items():
            page = photo.at_page(number) if number and key.startswith(photo.file_key) else photo
            if page.key == key:
                renderer = Renderer(page)
                renderer.decode()
                self._renderers[key] = renderer

    def source(self, view: View | None, long_side: int) -> str | None:
        """The view as a data URL, or None if it cannot be drawn."""
        renderer = view and self._renderers.get(view.image)
        return data_url(renderer.thumbnail(view, long_side, quality=82)) if renderer and view else None
