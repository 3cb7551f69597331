"""The embedded engine against plain transformers, on tiny models with the real architectures."""

import asyncio
import io
import math
import multiprocessing
import pickle
import threading
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import AutoModelForImageTextToText

from situ_agent import Situ, VisionModel
from situ_agent.background import run_sync
from situ_agent.errors import ModelError
from situ_agent.models import Picture, Request
from situ_agent.models.embedded import engine as engine_module
from situ_agent.models.embedded import forking
from situ_agent.models.embedded.engine import Engine
from tests.support import tiny_qwen, tiny_smolvlm
from tests.support.pictures import encoded

pytestmark = pytest.mark.xdist_group("tiny_models")
QWENS = ["qwen2.5-vl", "qwen3-vl"]
every_model = pytest.mark.parametrize("name", [*QWENS, "smolvlm"])
EXAMPLES = tuple((f"What is {number} and one?", f"It is {number + 1}.") for number in range(8))


def noise(seed, size=(280, 224)):
    pixels = np.random.default_rng(seed).integers(0, 255, (size[1] // 8, size[0] // 8, 3), dtype=np.uint8)
    return Picture(encoded(Image.fromarray(pixels).resize(size)), size)


def ask(prompt, *pictures, **settings):
    return Request(prompt, pictures, **{"max_tokens": 4} | settings)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    built = {name: tiny_qwen.build(tmp_path_factory.mktemp("model"), name) for name in QWENS}
    return built | {"smolvlm": tiny_smolvlm.build(tmp_path_factory.mktemp("model"))}


@pytest.fixture(autouse=True)
def in_float32(monkeypatch):
    """So that logprobs can be compared closely, with the attention that only some CPUs choose."""
    monkeypatch.setattr(engine_module, "best_dtype", lambda device: torch.float32)
    monkeypatch.setattr(engine_module, "by_head_is_faster", lambda device: True)


@pytest.fixture
def name():
    return "qwen2.5-vl"


@pytest.fixture
def engine(folders, name):
    return Engine(str(folders[name]), None)


@pytest.fixture
def model(folders, name):
    return VisionModel.embedded(folders[name], device="cpu")


@pytest.fixture
def generate(engine, folders, name):
    """A request's prompt length and logprobs by `generate`, on another copy of the model."""
    plain = AutoModelForImageTextToText.from_pretrained(folders[name], dtype=torch.float32).to(engine.device)

    def run(request):
        images = [Image.open(io.BytesIO(picture.jpeg)) for picture in request.pictures]
        options = {}
        if name == "smolvlm" and images:
            is_large = max(images[0].size) > 512
            options = {"do_image_splitting": is_large, "size": {"longest_edge": 1024 if is_large else 512}}
        inputs = engine.preprocessor.processor(
            text=engine.preprocessor.template(request), images=images or None, return_tensors="pt", **options
        ).to(engine.device)
        output = plain.generate(
            **inputs,
            max_new_tokens=request.max_tokens,
            do_sample=False,
            repetition_penalty=1.0,
            output_logits=True,
            return_dict_in_generate=True,
        )
        return inputs["input_ids"].shape[1], [logits[0].log_softmax(-1) for logits in output.logits]

    return run


@pytest.fixture
def check(engine, generate):
    """Answers requests as one batch, and compares each reply with `generate`'s."""

    def run(*requests):
        for request, reply in zip(requests, engine.complete(requests), strict=True):
            length, steps = generate(request)
            assert reply.prompt_tokens == length
            for completion in reply.completions:
                for position, logprobs in zip(completion.positions, steps, strict=True):
                    expected = logprobs.topk(6).values.tolist()
                    assert [value for _, value in position.top] == pytest.approx(expected, abs=2e-3)

    return run


def tokens_read(engine):
    """Grows by the number of tokens in each call of the language model."""
    counts = []
    layer = engine.model.get_decoder().layers[0]
    layer.register_forward_hook(lambda _, __, output: counts.append(output.shape[1]))
    return counts


@every_model
def test_logprobs_equal_plain_generation_whatever_came_before(check):
    text, first, wide = ask("Hello?", system="Be brief.", turns=EXAMPLES), noise(1), noise(2, (728, 336))
    check(text)
    check(ask("What is it?", first))
    check(ask("\nAnd on the cached picture?", first, prefix="Answer:"))
    check(text)
    check(ask("Which?", wide, samples=2), ask("A longer question, here?", first, max_tokens=7), text)
    check(ask("After a batch?"))
    check(ask("Other turns?", system="Be brief.", turns=(*EXAMPLES[:6], ("Why?", "Because."))))
    check(ask("Mostly new turns?", system="Be brief.", turns=(EXAMPLES[0], *EXAMPLES)))
    check(ask("Two pictures?", noise(3), first, turns=EXAMPLES[:1]))


@every_model
def test_a_picture_and_example_turns_are_read_once(engine):
    counts = tokens_read(engine)
    picture = noise(1, (728, 336))
    first = [ask("Who?", picture, max_tokens=1), ask("Who?", turns=EXAMPLES, max_tokens=1)]
    later = [replace(first[0], prompt="Why?"), replace(first[1], turns=(*EXAMPLES, ("Hi", "Yo")))]
    engine.complete(first)
    for request in later:
        counts.clear()
        (reply,) = engine.complete([request])
        assert len(counts) == 1 and counts[0] < reply.prompt_tokens / 3


@pytest.mark.parametrize("name", ["smolvlm"])
def test_a_tile_is_not_encoded_again_after_other_turns(engine, monkeypatch):
    engine.complete([ask("Who?", noise(1))])
    monkeypatch.setattr(engine.model, "get_image_features", None)
    assert engine.complete([ask("Who?", noise(1), turns=EXAMPLES)])[0].completion_tokens == 4


def test_choices_have_the_models_logprobs_renormalised(engine, generate):
    request = ask("Which?", noise(1), choices=("A", "B", "Q"))
    (said,) = engine.complete([request])[0].completions
    tokens = engine.preprocessor.tokenizer.convert_tokens_to_ids(list(request.choices))
    expected = dict(
        zip(request.choices, generate(request)[1][0][tokens].log_softmax(-1).tolist(), strict=True)
    )
    assert dict(said.positions[0].top) == pytest.approx(expected, abs=2e-3)
    assert said.text == max(expected, key=expected.get) and not said.cut_off
    assert [position.logprob for position in said.positions[1:]] == [0]


@every_model
def test_every_sample_is_one_of_the_choices(engine):
    choices = ("red", "red wine", "rosé", "红", "7")
    request = ask("Which?", choices=choices, samples=60, temperature=1000.0, max_tokens=20)
    (reply,) = engine.complete([request])
    assert {said.text for said in reply.completions} == set(choices)
    for said in reply.completions:
        assert len(said.positions[0].top) == 3 and not said.cut_off
        assert sum(math.exp(value) for _, value in said.positions[0].top) == pytest.approx(1)


def test_a_batch_is_held_to_the_memory_of_the_cache(engine):
    short = engine.prepare(ask("Who?"))
    long = engine.prepare(ask("Who?", max_tokens=100_000, samples=5))
    assert engine.can_batch([short, short]) and engine.can_batch([long])
    assert not engine.can_batch([short, long])


@pytest.mark.parametrize("name", QWENS)
def test_a_qwen_folder_answers_on_every_path(folders, name, monkeypatch):
    monkeypatch.undo()
    model = VisionModel.embedded(folders[name])
    for options in ([], ["red", "blue"]):
        result = Situ(model, preset="paper").ask(noise(1).jpeg, "What colour?", options)
        assert [candidate.status for candidate in result.candidates] == ["answered"] * 4
    assert model.family.name == name


@pytest.mark.parametrize("name", ["smolvlm"])
def test_a_failed_or_cancelled_request_costs_the_others_nothing(model):
    async def together():
        requests = [ask("Who?", noise(1)), ask("word " * 1000), ask("Why?", noise(2), max_tokens=1500)]
        tasks = [asyncio.create_task(model.complete(request)) for request in requests]
        await asyncio.wait(tasks[:2])
        assert tasks[2].cancel()
        return tasks[0].result(), tasks[1].exception(), await model.complete(requests[0])

    first, error, again = run_sync(together())
    assert first.completions[0].text == again.completions[0].text
    assert isinstance(error, ModelError) and "takes 2,048. Shorten" in str(error)


def test_a_loaded_model_pickles_without_its_weights(model):
    reply = run_sync(model.complete(ask("Who?")))
    assert len(pickled := pickle.dumps(model)) < 10_000
    assert run_sync(pickle.loads(pickled).complete(ask("Who?"))) == reply


def in_child(work):
    """What `work` returns or raises in a forked process."""
    context = multiprocessing.get_context("fork")
    outcomes = context.Queue()

    def run():
        try:
            outcomes.put(work())
        except ModelError as error:
            outcomes.put(str(error))

    child = context.Process(target=run)
    child.start()
    try:
        return outcomes.get(timeout=60)
    finally:
        child.kill()


@pytest.mark.parametrize("name", ["smolvlm"])
def test_a_child_forked_during_a_reply_gets_its_own_answers(model):
    def answer(seed, max_tokens=4):
        return run_sync(model.complete(ask("Who?", noise(seed), max_tokens=max_tokens))).completions[0].text

    answer(1)
    busy = threading.Thread(target=answer, args=(2, 200))
    busy.start()
    assert in_child(lambda: answer(3)) == answer(3) != answer(1)
    busy.join()


def test_a_child_forked_inside_a_long_step_gets_a_clear_error(model, monkeypatch):
    monkeypatch.setattr(forking, "_PATIENCE_SECONDS", 0.01)
    outcome = forking.between_forks(lambda: in_child(lambda: run_sync(model.complete(ask("Who?")))))
    assert "forked while the embedded model was busy" in outcome
