"""{"image": a data URL, "question", "options"} in, {"result"} out."""

from graphs.shared import situ

graph = situ.graph
