"""A text-only planner that asks about an image. PLANNER_BASE_URL and PLANNER_MODEL name the planner."""

import base64
import os
from pathlib import Path

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from pydantic import SecretStr

from situ_agent import Situ
from situ_agent.agents.middleware import CompactAgentState

situ = Situ()
planner = ChatOpenAI(
    base_url=os.environ.get("PLANNER_BASE_URL", "http://localhost:8001/v1"),
    model=os.environ.get("PLANNER_MODEL", "planner"),
    api_key=SecretStr(os.environ.get("PLANNER_API_KEY", "EMPTY")),
)
agent = create_agent(
    planner, tools=[situ.as_tool()], middleware=[situ.middleware()], state_schema=CompactAgentState
)

photo = base64.b64encode(Path(__file__).with_name("wine.jpg").read_bytes()).decode()
content = [
    {"type": "text", "text": "Is the wine in the glass red or white? Suggest a dish to go with it."},
    {"type": "image", "base64": photo, "mime_type": "image/jpeg"},
]
print(agent.invoke({"messages": [{"role": "user", "content": content}]})["messages"][-1].text)
