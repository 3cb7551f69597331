"""Small graphs around the node, and a thread to run them on."""

from langgraph.graph import START, MessagesState, StateGraph

THREAD = {"configurable": {"thread_id": "1"}}


def around(node, checkpointer=None, state=MessagesState, **node_settings):
    builder = StateGraph(state).add_node("vqa", node, **node_settings)
    return builder.add_edge(START, "vqa").compile(checkpointer)
