"""Wall time of each preset on the server at SITU_BASE_URL: `python -m benchmarks.served CASES [N]`."""

import os
import random
import sys
from itertools import islice

from benchmarks.harness import print_table
from situ_agent import Situ, VisionModel
from situ_agent.evaluation.datasets import Dataset
from situ_agent.evaluation.scoring import is_right
from situ_agent.imaging import Photo


def main(dataset: str, count: str = "5") -> None:
    cases, totals = list(islice(Dataset(dataset), int(count))), {}
    for preset in ("plain", "paper", "default", "fast"):
        situ = Situ(VisionModel.connect(os.environ["SITU_BASE_URL"]), preset=preset, timeout=900)
        time = right = 0
        for case in cases:
            image = Photo.open(case.images[0]).decode()
            # A slightly different crop each time, so that the server has none of its views cached.
            image = image.crop((random.randrange(1, 12), random.randrange(1, 12), *image.size))
            result = situ.ask(image, case.question, case.options)
            time += result.usage.seconds
            right += is_right(result.answer, case.answer, case.question, case.options)
        totals[preset] = time / len(cases), right
    rows = (
        [name, time, time / totals["plain"][0], f"{right} of {len(cases)}"]
        for name, (time, right) in totals.items()
    )
    print_table(["preset", "seconds a question", "× plain", "right"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
