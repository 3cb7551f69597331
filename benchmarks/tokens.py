"""Qwen2.5-VL's image tokens for one 7680x4320 question, as a stand-in server counts them."""

from benchmarks.harness import photo, print_table
from situ_agent import Situ, VisionModel
from tests.support.pictures import EIGHT_K, OPTIONS, QUESTION
from tests.support.server import FakeVllm


def main() -> None:
    image, counts = photo(EIGHT_K), {}
    for preset in ("plain", "paper", "default", "fast"):
        with FakeVllm(delay=2.0) as server:
            usage = Situ(VisionModel.connect(server.url), preset=preset).ask(image, QUESTION, OPTIONS).usage
            counts[preset] = (
                server.distinct_image_tokens(),
                usage.prompt_tokens,
                usage.requests,
                server.rounds(),
            )
    rows = ([name, f"{n[0]:,}", n[0] / counts["plain"][0], f"{n[1]:,}", *n[2:]] for name, n in counts.items())
    print_table(["preset", "distinct image tokens", "× plain", "prompt tokens", "requests", "rounds"], rows)


if __name__ == "__main__":
    main()
