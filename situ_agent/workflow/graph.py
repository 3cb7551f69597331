"""The one graph: prepare, plan, a fan-out to every path of the stage, and the entropy reducer."""

from functools import partial
from typing import Any

from langgraph.graph import END, START, StateGraph
from langgraph.types import TracePolicy, omit_payload

from situ_agent.results import Plan
from situ_agent.workflow.nodes import Nodes
from situ_agent.workflow.settings import Settings
from situ_agent.workflow.stages import as_path
from situ_agent.workflow.state import NodeInput, QuestionInput, QuestionOutput, State, brief
from situ_agent.workflow.step import OWN_LIMITS, Graph, Origin, Step

REDUCER = "entropy_reducer"


def _plan_alone(state: NodeInput) -> dict[str, Any]:
    return {"plan": state.get("plan")}


def build_graph(settings: Settings) -> Graph:
    nodes, builder = (
        Nodes(settings),
        StateGraph(State, input_schema=QuestionInput, output_schema=QuestionOutput),
    )
    node_of = {
        name: f"{name}_path" if name in ("prepare", "plan", REDUCER) else name for name in nodes.path_graphs
    }

    def add(step: Step, reads: Any, traced: Any = brief, *, defer: bool = False) -> None:
        # Inputs hold the image. Outputs must not repeat the question, which LangSmith hides in inputs only.
        policy = TracePolicy(process_inputs=_plan_alone, process_outputs=traced)
        builder.add_node(step.get_name(), step, input_schema=reads, trace_policy=policy, defer=defer)

    async def fan_out(state: NodeInput, origin: Origin) -> list[str]:
        if state["stage"] is None:
            return [END]
        plan = Plan.model_validate(state.get("plan") or {"question": "", "is_doubtful": True})
        return [node_of[path.name] for path in nodes.paths_for(state["stage"], plan)] or [REDUCER]

    add(Step("prepare", nodes.prepare), NodeInput, omit_payload)
    builder.add_edge(START, "prepare")
    if settings.preset.plans:
        add(Step("plan", nodes.plan), NodeInput)
        builder.add_edge("prepare", "plan")
    for name, node in node_of.items():
        add(Step(node, partial(nodes.run_path, name), nodes.path_graphs[name]), NodeInput)
        builder.add_edge(node, REDUCER)
    add(Step(REDUCER, nodes.reduce), State, defer=True)

    stages = [[node_of[as_path(path).name] for path in stage.paths] for stage in settings.preset.stages]
    before = "plan" if settings.preset.plans else "prepare"
    every, later = (
        [*dict.fromkeys(node for stage in each for node in stage)] for each in (stages, stages[1:])
    )
    # A plan may pass over stages that have no path for it.
    first = every if settings.preset.plans else stages[0]
    builder.add_conditional_edges(before, Step("fan_out", fan_out), [*first, REDUCER])
    builder.add_conditional_edges(REDUCER, Step("fan_out", fan_out), [*later, END])

    graph = builder.compile(name="situ")
    graph.config = (graph.config or {}) | {"max_concurrency": OWN_LIMITS["max_concurrency"]}
    # A streamed run reports these as its outputs, which must not repeat the inputs.
    graph.stream_channels = ["stage", "candidates", "result"]
    return graph
