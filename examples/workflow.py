"""Visual QA as one step of a larger graph, which sends unsure answers to review."""

from pathlib import Path

from langgraph.graph import END, START, StateGraph

from situ_agent import CompactMessagesState, Situ

photo = Path(__file__).with_name("wine.jpg")
situ = Situ(allow_folders=[photo.parent])


def route(state: CompactMessagesState) -> str:
    result = state["messages"][-1].response_metadata.get("situ")
    return END if result and result["status"] != "unsure" else "review"


def review(state: CompactMessagesState) -> dict[str, list[tuple[str, str]]]:
    return {"messages": [("ai", "That answer is unsure, so it has been queued for review.")]}


builder = StateGraph(CompactMessagesState)
builder.add_node("vqa", situ.as_node())
builder.add_node(review)
builder.add_edge(START, "vqa")
builder.add_conditional_edges("vqa", route, ["review", END])

content = [{"type": "text", "text": "What colour is the cork?"}, {"type": "image", "url": str(photo)}]
for message in builder.compile().invoke({"messages": [{"role": "user", "content": content}]})["messages"][1:]:
    print(f"Answer: {message.text}")
