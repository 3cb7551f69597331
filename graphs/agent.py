"""A planner that looks at images through the tool. Any chat model that calls tools will do."""

import os

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from pydantic import SecretStr

from graphs.shared import situ
from situ_agent.agents.middleware import CompactAgentState

planner = ChatOpenAI(
    base_url=os.environ.get("PLANNER_BASE_URL", "http://localhost:8001/v1"),
    model=os.environ.get("PLANNER_MODEL", "planner"),
    api_key=SecretStr(os.environ.get("PLANNER_API_KEY", "EMPTY")),
    timeout=120,
)
graph = create_agent(
    planner, tools=[situ.as_tool()], middleware=[situ.middleware()], state_schema=CompactAgentState
)
