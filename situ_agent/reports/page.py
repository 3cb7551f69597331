"""A result as HTML: a whole page, or a compact form for a notebook."""

import math
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from situ_agent.imaging import Photo
from situ_agent.reports.pictures import Pictures
from situ_agent.results import Result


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


def result_html(result: Result, photo: Photo | None, question: str, template: str) -> str:
    return render_template(
        template,
        result=result,
        question=question or (result.plan.question if result.plan else ""),
        pictures=Pictures(result, photo),
        has_several_images=bool(result.image) or len({c.image for c in result.candidates}) > 1,
        ranked=sorted((c for c in result.candidates if c.rank), key=lambda c: c.rank or 0),
        unranked=[c for c in result.candidates if not c.rank],
        most_entropy=math.log(5),
    )
