"""A result as HTML: a whole page, or a compact form for a notebook."""

import math
from functools import cache
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined

from situ_agent.errors import InputError
from situ_agent.imaging import Photo, Renderer, View, data_url

if TYPE_CHECKING:
    from situ_agent.results.result import Result


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader("situ_agent.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render_template(name: str, **values: object) -> str:
    return _templates().get_template(name).render(values)


def result_html(result: "Result", photo: Photo | None, question: str, template: str) -> str:
    renderer = Renderer(photo) if photo else None
    try:
        if renderer:
            renderer.decode()
    except InputError:  # The file has gone or changed since the question.
        photo = renderer = None

    def picture(view: View | None, long_side: int) -> str | None:
        return data_url(renderer.thumbnail(view, long_side, quality=82)) if renderer and view else None

    return render_template(
        template,
        result=result,
        question=question,
        whole=photo and photo.view,
        picture=picture,
        ranked=sorted((c for c in result.candidates if c.rank), key=lambda c: c.rank or 0),
        unranked=[c for c in result.candidates if not c.rank],
        most_entropy=math.log(5),
    )
