"""A chat about images: each turn adds one answer."""

from langgraph.graph import START, StateGraph

from graphs.shared import situ
from situ_agent import CompactMessagesState

graph = StateGraph(CompactMessagesState).add_node("vqa", situ.as_node()).add_edge(START, "vqa").compile()
