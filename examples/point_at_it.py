"""A person points at the object: an action pauses the graph, and the answer resumes it."""

from pathlib import Path

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from situ_agent import Box, Scene, Situ, View, action


@action
def where_they_point(view: View, scene: Scene) -> View:
    """Ask a person where to look, and crop to that place."""
    x, y = interrupt({"question": scene.question.text, "image_size": view.image_size})
    return view.crop(Box(x, y, x, y).padded(200))


graph = Situ(paths=[where_they_point]).graph.builder.compile(checkpointer=InMemorySaver())
thread = {"configurable": {"thread_id": "1"}}
image = Path(__file__).with_name("wine.jpg").read_bytes()

paused = graph.invoke({"image": image, "question": "What is stuck in the top of the wine bottle?"}, thread)
request = paused["__interrupt__"][0].value
print(f"Point at it: {request['question']}")

# Your user interface would supply the click.
click = [1265, 510]
print(f"Answer: {graph.invoke(Command(resume=click), thread)['result']['answer']}")
