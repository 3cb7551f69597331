"""Real back ends: deadlines, cancelling, the queue, threads, loops and forks."""

import asyncio
import copy
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
from langgraph.checkpoint.memory import InMemorySaver

from situ_agent import Box, Overloaded, Situ, SituError, VisionModel, action
from situ_agent.background import on_background
from situ_agent.errors import TimedOut
from situ_agent.imaging import Renderer
from situ_agent.models import admission
from tests.support.graphs import THREAD, around
from tests.support.pictures import QUESTION, as_url, asking, marked
from tests.support.processes import run_python, wait_until
from tests.support.server import Loopback

SMALL = marked(size=(200, 200), box=Box(0, 0, 99, 99))


def one_at_a_time(server, max_waiting=10_000, **settings):
    model = VisionModel.connect(server.url, max_in_flight=1, max_waiting=max_waiting)
    return Situ(model, preset="plain", **settings)


def test_at_the_timeout_the_best_so_far_comes_back(make, server):
    server.delay = lambda seen: 60 if seen.kind == "locate" else 0
    result = make(preset="paper").ask(marked(), QUESTION, timeout=4)
    assert [c.status for c in result.candidates] == ["answered", "failed", "failed", "answered"]
    assert "timeout of 4 s" in result.notes[0]
    assert wait_until(lambda: server.of_kind("locate")[0].abandoned)


@pytest.mark.parametrize("is_bare", [False, True])
async def test_a_given_timeout_counts_the_queue(server, is_bare):
    server.delay, situ = 600, one_at_a_time(server, timeout=0.5)
    asked = {"image": as_url(SMALL), "question": QUESTION}
    waiting = (situ.graph.ainvoke(asked) if is_bare else situ.aask(SMALL, QUESTION) for _ in range(30))
    errors = await asyncio.gather(*waiting, return_exceptions=True)
    assert all(isinstance(error, SituError) and "timeout of 0.5 s" in str(error) for error in errors)
    # Had each question's time begun with its turn, each would have sent a request.
    assert len(server.requests) < 15


async def test_the_default_timeout_does_not_count_the_queue(server):
    server.delay, situ = 0.2, one_at_a_time(server)
    situ.model.default_timeout = 2
    results = await asyncio.gather(*(situ.aask(SMALL, f"{QUESTION} {n}") for n in range(14)))
    assert len(results) == len(server.requests) == 14
    assert server.most_in_flight() == 1


async def test_past_its_limit_the_queue_refuses_at_once(server):
    server.delay, situ = 600, one_at_a_time(server, max_waiting=3)
    room = situ.model.max_questions + 3
    waiting = [asyncio.create_task(situ.aask(SMALL, QUESTION)) for _ in range(room + 2)]
    refused = await asyncio.gather(*waiting[room:], return_exceptions=True)
    assert all(isinstance(error, Overloaded) and "limit of 3" in str(error) for error in refused)
    assert not any(task.done() for task in waiting[:room])
    for task in waiting:
        task.cancel()
    await asyncio.gather(*waiting, return_exceptions=True)
    server.delay = 0
    await on_background(asyncio.sleep(0.3))
    assert (await situ.aask(SMALL, QUESTION, timeout=30)).answer == "blue"


async def test_waiting_questions_are_not_decoded(make, server, monkeypatch):
    monkeypatch.setattr(admission, "DECODED_BYTES", 25_000_000)
    decoded, decode = set(), Renderer.decode
    monkeypatch.setattr(Renderer, "decode", lambda self: decoded.add(self.photo.key) or decode(self))
    server.delay, situ = 600, make(preset="plain")
    waiting = [asyncio.create_task(situ.aask(marked(box=Box(n, n, 99, 99)), QUESTION)) for n in range(6)]
    assert await asyncio.to_thread(wait_until, lambda: len(server.requests) == 2)
    await asyncio.sleep(0.3)
    assert len(decoded) == 2
    for task in waiting:
        task.cancel()


async def read_all(events):
    return [event async for event in events]


MESSAGES = {"messages": [asking(QUESTION, marked())]}
WAYS = {
    "aask": lambda situ: situ.aask(marked(), QUESTION),
    "astream": lambda situ: read_all(situ.astream(marked(), QUESTION)),
    "graph": lambda situ: situ.graph.ainvoke({"image": marked(), "question": QUESTION}),
    "parent": lambda situ: around(situ.as_node(), InMemorySaver()).ainvoke(MESSAGES, THREAD),
    "streamed parent": lambda situ: read_all(around(situ.as_node()).astream(MESSAGES, stream_mode="custom")),
}


@pytest.mark.parametrize(
    ("way", "by"),
    [*((way, "task") for way in WAYS), *((way, "anyio") for way in ("aask", "astream", "parent"))],
)
async def test_cancelling_stops_the_requests(make, server, way, by):
    server.delay = lambda seen: 60 * bool(seen.jpegs)
    scope = anyio.CancelScope()

    async def ask():
        with scope:
            await WAYS[way](make(preset="paper", paths=["direct", "contrast"]))

    task = asyncio.create_task(ask())
    assert await asyncio.to_thread(wait_until, lambda: len(server.requests) == 2)
    task.cancel() if by == "task" else scope.cancel()
    await asyncio.gather(task, return_exceptions=True)
    assert await asyncio.to_thread(wait_until, lambda: all(seen.abandoned for seen in server.requests), 5)


def test_closing_a_stream_cancels_its_requests(make, server):
    server.delay = 60
    events = make(preset="plain").stream(marked(), QUESTION)
    next(events)
    assert wait_until(lambda: server.requests)
    events.close()
    assert wait_until(lambda: server.requests[0].abandoned)


async def test_streams_that_nobody_reads_hold_up_no_other_question(server):
    situ = one_at_a_time(server)
    kept = [situ.astream(SMALL, QUESTION) for _ in range(5)]
    async with asyncio.timeout(30):
        for events in kept:
            await anext(events)
        assert (await situ.aask(SMALL, QUESTION)).answer == "blue"


def test_actions_that_block_hold_up_no_other_question(make):
    release = threading.Event()

    def stuck(view, scene):
        release.wait(120)
        return view

    try:
        with pytest.raises(SituError, match="timeout"):
            make(preset="plain", paths=[action(stuck) for _ in range(32)], timeout=2).ask(SMALL, QUESTION)
        assert make(preset="plain").ask(SMALL, QUESTION, timeout=30).answer == "blue"
    finally:
        release.set()


def test_a_server_that_never_lists_its_models_times_out():
    class Silent(Loopback):
        def respond(self, handler, raw):
            handler.rfile.read(1)

    with Silent() as silent, pytest.raises(TimedOut):
        Situ(VisionModel.connect(silent.origin), timeout=0.3).ask(SMALL, QUESTION)


def test_one_situ_serves_many_loops_and_threads(make):
    situ = make(preset="fast")
    with ThreadPoolExecutor(3) as threads:
        answers = threads.map(
            lambda c: asyncio.run(situ.aask(marked(c), QUESTION)).answer, ["red", "blue", "green"] * 2
        )
    assert list(answers) == ["red", "blue", "green"] * 2
    assert situ.ask(marked("yellow"), QUESTION).answer == "yellow"


FORK = """
import multiprocessing
from situ_agent import Situ
from tests.support.pictures import QUESTION, marked
situ = Situ(preset="fast", timeout=60)
def ask(colour):
    return situ.ask(marked(colour), QUESTION).answer
ask("blue")
with multiprocessing.get_context("fork").Pool(3) as pool:
    children = pool.map_async(ask, ["red", "green", "yellow"] * 2, 1)
    print(ask("yellow"), *children.get(100), ask("red"))
"""


def test_after_a_fork_parent_and_children_get_their_own_answers(server):
    said = run_python("-c", FORK, SITU_BASE_URL=server.url).split()
    assert said == ["yellow", *["red", "green", "yellow"] * 2, "red"]


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.deepcopy])
def test_copying_a_situ_names_the_fix(make, duplicate):
    with pytest.raises(SituError, match="build one in each process"):
        duplicate(make())
