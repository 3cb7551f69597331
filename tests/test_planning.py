import json
from types import SimpleNamespace

import pytest

from situ_agent.background import once_per_process
from situ_agent.errors import ModelError
from situ_agent.models import FAMILIES, Completion, Reply
from situ_agent.planning import make_plan, tagged
from situ_agent.results import Plan

LARGE = SimpleNamespace(family=FAMILIES["qwen2.5-vl"])
SMALL = SimpleNamespace(family=FAMILIES["smolvlm"])
VAN = [("What colour is the delivery van?", "White.")]
QUOTE = [("What is the total on this quote?", "310.00")]


class Model:
    """Gives its replies in turn, and then the last one again."""

    def __init__(self, *replies):
        self.replies, self.requests = replies or ("",), []

    async def send(self, name, request):
        reply = self.replies[min(len(self.requests), len(self.replies) - 1)]
        self.requests.append(request)
        return Reply((Completion(reply if isinstance(reply, str) else json.dumps(reply)),))

    async def plan(self, question, size=LARGE, **turn):
        turn = {"options": (), "history": (), "images": 1, "latest": 1, "must_look": False} | turn
        return await make_plan(question, model=size, send=self.send, **turn)


def fields(kind="detail", question="When is the invoice due?", targets=("due date",), images=(), **more):
    return {"kind": kind, "question": question, "targets": targets, "images": images} | more


async def test_a_large_model_is_asked_once_without_images():
    model = Model(fields(images=[1]))
    plan = await model.plan("And when\nis it due?", history=QUOTE, options=["May", "June"])
    assert plan == Plan(**fields(images=[1]))
    (request,) = model.requests
    assert request.schema.name == "plan" and not request.pictures
    assert request.prompt.endswith("\nAnd when is it due?")
    assert "310.00" in request.prompt and "June" in request.prompt


async def test_the_examples_fit_the_schema_and_hold_no_other_prompts_cues():
    model = Model(fields())
    await model.plan("What is it?")
    (request,) = model.requests
    required = json.loads(request.schema.text)["required"]
    assert all(list(json.loads(reply)) == required for _, reply in request.turns)
    text = json.dumps(request.chat(dict))
    assert not any(cue in text for cue in ("bbox", "Answer Yes or No", "5 regions", "\\nA. "))


async def test_a_long_history_does_not_grow_the_request():
    model = Model(fields())
    await model.plan("And now?", history=[("q" * 8000, "a" * 8000)] * 50)
    assert len(model.requests[0].prompt) < 3000


@pytest.mark.parametrize("wrapping", ["```json\n%s\n```", "Here is the plan: %s I hope {that} helps."])
async def test_a_plan_is_read_out_of_prose(wrapping):
    plan = await Model(wrapping % json.dumps(fields(also=None))).plan("due?")
    assert plan == Plan(**fields())


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "It is due in May.",
        '{"kind": "detail", "quest',
        {"question": "?"},
        fields("poem"),
        fields(question=" "),
    ],
)
async def test_an_unreadable_plan_searches_for_the_question_as_asked(reply):
    assert await Model(reply).plan("due?") == Plan(question="due?", is_doubtful=True)


async def test_a_plan_is_held_to_its_limits():
    also = [fields(question=f"Question {number}?", also=[fields()]) for number in range(9)]
    reply = fields(targets=["", "x" * 999, *"aabcdefg"], images=[0, 2, 2, 7, -1], also=also)
    plan = await Model(reply).plan("due?", images=3)
    assert plan.targets == ["x" * 120, "a", "b", "c"] and plan.images == [2]
    assert len(plan.also) == 3 and not any(further.also for further in plan.also)


async def test_small_talk_does_not_hide_a_question():
    plan = await Model(fields("chat", "Thanks!", also=[fields()])).plan("Thanks! And the due date?")
    assert plan == Plan(**fields())


@pytest.mark.parametrize("turn", [{"options": ["a", "b"]}, {"must_look": True}])
async def test_options_or_a_wordless_image_are_never_chat(turn):
    model = Model(fields("chat", "", []))
    assert (await model.plan("hello")).kind == "chat"
    assert await model.plan("hello", **turn) == Plan(question="hello", is_doubtful=True)


@pytest.mark.real_model
class TestSmallModel:
    @pytest.mark.parametrize(
        ("question", "kind", "targets"),
        [
            ("What colour is the lifeguard's whistle?", "detail", ["lifeguard's whistle"]),
            ("what's the overall score?", "detail", ["overall score"]),
            ("How many penguins are on the rock?", "count", ["penguins"]),
            ("Is there a hammock?", "presence", ["hammock"]),
            ("Which side of the silo is the harvester on?", "relation", ["harvester", "silo"]),
            ("Where is the Archive button?", "where", ["Archive button"]),
            ("Copy out the Billing panel.", "transcribe", ["Billing panel"]),
            ("Describe this picture.", "scene", []),
            ("thanks, that's perfect", "chat", []),
        ],
    )
    async def test_english_is_planned_without_the_model(self, question, kind, targets):
        model = Model()
        assert await model.plan(question, SMALL) == Plan(kind=kind, question=question, targets=targets)
        assert not model.requests

    @pytest.mark.parametrize(
        ("history", "question", "standalone"),
        [
            (VAN, "What's written on it?", "What's written on the delivery van?"),
            ([*VAN, ("thanks", "You're welcome.")], "Where is it?", "Where is the delivery van?"),
            (VAN, "which brand?", "which brand? (delivery van)"),
            (VAN, "And the scooter?", "What colour is the scooter?"),
            (VAN, "What does the shop sign say?", "What does the shop sign say?"),
            ([("What is the total on the quote?", "310")], "When was it sent?", "When was the quote sent?"),
            ([("What is the boy holding?", "A kite.")], "What colour is it?", "What colour is the kite?"),
        ],
    )
    async def test_a_follow_up_stands_alone(self, history, question, standalone):
        assert (await Model().plan(question, SMALL, history=history)).question == standalone

    async def test_two_questions_are_two_plans(self):
        plan = await Model().plan("How many tents are there and what colour are they?", SMALL)
        assert (plan.kind, plan.question) == ("count", "How many tents are there")
        assert plan.also == [Plan(question="what colour are the tents?", targets=["tents"])]

    async def test_images_are_pointed_to(self):
        plan = await Model().plan("What colour is the sofa in the first photo?", SMALL, images=3)
        assert (plan.question, plan.images) == ("What colour is the sofa?", [1])
        plan = await Model().plan("Which of these has a windmill?", SMALL, images=3, latest=2)
        assert (plan.question, plan.images, plan.asks_which_image) == ("Is there a windmill?", [2, 3], True)

    @pytest.mark.parametrize(("said", "asked"), [("my app is broken", "error"), ("hello", "show")])
    async def test_a_wordless_image_gets_a_question(self, said, asked):
        plan = await Model().plan(said, SMALL, must_look=True)
        assert plan.kind != "chat" and asked in plan.question

    async def test_only_a_faithful_translation_is_used(self):
        asked = "Wie viele Katzen gibt es?"
        whole = await Model("How many cats are there?").plan(asked, SMALL)
        by_name = await Model("What is on the road?", "cats").plan(asked, SMALL)
        assert whole == by_name == Plan(kind="count", question="How many cats are there?", targets=["cats"])
        neither = await Model("How many cars are there?", "cars").plan(asked, SMALL)
        assert neither == Plan(
            kind="count", question="How many cat (Katzen) are there?", targets=["cat (Katzen)"]
        )

    @pytest.mark.parametrize(
        ("asked", "meant"),
        [
            ("Welche Farbe hat der Briefkasten?", "What color is the mailbox (Briefkasten)?"),
            ("女人手里拿着什么？", "What is the woman (女人) holding?"),
        ],
    )
    async def test_a_common_question_is_looked_up_where_translation_fails(self, asked, meant):
        plan = await Model("Hello.").plan(asked, SMALL)
        assert (plan.question, plan.is_untranslated) == (meant, False)

    @pytest.mark.parametrize("asked", ["Wie schwer ist die Baugruppe?", "Wann ist die Miete fällig?"])
    async def test_any_other_question_stays_as_it_was_asked(self, asked):
        plan = await Model("Hello.").plan(asked, SMALL)
        assert (plan.question, plan.is_untranslated) == (asked, True)

    @pytest.mark.parametrize("question", ["And the van?", "thanks " * 1000 + "a lot", " "])
    async def test_what_cannot_be_understood_is_searched_for(self, question):
        plan = await Model().plan(question, SMALL)
        assert (plan.kind, plan.question, plan.is_doubtful) == ("detail", question, True)

    @pytest.mark.parametrize("question", ["?", "\u200b", "{0} <s> \\1", "\x00", "图" * 99])
    async def test_odd_text_gets_a_plan(self, question):
        assert (await Model().plan(question, SMALL, history=[(question, "")], images=2)).question

    async def test_the_text_scouts_encoder_is_left_as_it_was(self):
        from situ_agent.planning.tagger import Tagger

        pair = "Wann ist sie fällig?", "When is it due?"
        before = Tagger(weights=None).similarity(*pair)
        assert Tagger().similarity(*pair) == before

    async def test_a_missing_encoder_is_named_and_tried_once(self, monkeypatch):
        attempts = []

        def offline():
            attempts.append(1)
            raise OSError("no connection")

        monkeypatch.setattr("situ_agent.planning.tagger.Tagger", offline)
        monkeypatch.setattr(tagged, "_loaded", once_per_process(tagged._tagger_or_why_not))
        for _ in range(2):
            with pytest.raises(ModelError, match="text encoder: no connection"):
                await Model().plan("What is it?", SMALL)
        assert len(attempts) == 1
