"""Single requests to a model, without a graph."""

from situ_agent import Box, background
from situ_agent.models import Picture, Request
from tests.support.pictures import QUESTION, marked


def picture(size):
    return Picture(marked("blue", size, Box(50, 50, 150, 150)), size)


def locating(size, prompt="Find the marker. List its bbox coordinates and label in JSON."):
    return Request(prompt, (picture(size),), logprobs=False)


ASKING = Request(QUESTION, (picture((224, 224)),))


def complete(model, request=ASKING):
    async def asking():
        await model.ready()
        return await model.complete(request)

    return background.run_sync(asking())


def text_of(model, request=ASKING):
    return complete(model, request).completions[0].text
