"""A chat about images: each turn adds one answer."""

from langgraph.graph import START, MessagesState, StateGraph

from graphs.shared import situ

graph = StateGraph(MessagesState).add_node("vqa", situ.as_node()).add_edge(START, "vqa").compile()
