"""The search's tuned numbers, each with its reason. docs/scouts.md has the measurements."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Framing:
    """The size of a square crop around a scout's box: the larger of two sides."""

    times_box: float
    share_of_image: float
    """Of the image's long side."""
    most_share: float = 1 / 3
    """Surroundings are added up to this share of the long side: a large thing needs few."""


@dataclass(frozen=True)
class Tuning:
    seen: float = 0.5
    """A probe confirms a view where yes is likelier than no."""
    unseen: float = 0.25
    """With no probe above this, the thing is not found. The best of three close-ups stays below it for
    17 of 21 things that are not there, and for 4 of 71 that are."""
    unverified_support: float = 0.3
    """For a whole view, in which the thing may be too small to see. Any confirmed close-up outranks it."""
    sure_support: float = 0.9
    """For a whole view that suffices, and for what a complete search counted or ruled out."""
    second_best_support: float = 0.5
    """The most for a view where a better kind of evidence, such as a checked box, is at hand."""
    small_image_side: int = 640
    """Every family sees an image of this size about as it is, so a crop would add no detail."""

    wide: Framing = Framing(3.2, 1 / 5.5)
    """One of the first three such crops holds the thing 97 times in 100. A large model gets these."""
    tight: Framing = Framing(1.4, 1 / 18)
    """A small model is misled by whatever else is in view. It named 34 of 41 colours and shapes in
    this crop, and 25 in the wide one."""
    tightest: Framing = Framing(1.0, 1 / 30)
    """A small model's second look at the best place, which adds about as much as a third proposal."""
    sign: Framing = Framing(2.2, 1 / 10)
    """What OCR reads around a place. It holds the whole of most words that the tight crop cuts."""
    group: Framing = Framing(1.3, 1 / 10, most_share=1)
    """Around all the likely places, to count by eye. SmolVLM counts better in it than in the overview."""
    close_up_share: float = 1 / 5
    """A tile up to this share of the long side is a close-up: one step down from a scan's tiles."""

    scan_tiles: int = 16
    """With the whole image and the paper's views, these fill the 40,800 tokens of `default` on Qwen."""
    fallback_tiles: int = 6
    """The scan after the scouts' proposals failed. That mostly means that the thing is not there."""
    last_tile_side: int = 400
    """A smaller tile would only be enlarged."""
    boxes_checked: int = 2
    box_drift: float = 1 / 16
    """How far off a model's box may be, as a share of the picture, and still lie in the checked crop."""
    everywhere: float = 2 / 3
    """With this share of a scan's tiles saying yes, no one tile is the place."""

    clear_reading: float = 0.65
    """Below this score, the text scout's best value is wrong about half the time on real pages."""
    sure_entropy: float = 0.3
    """SmolVLM's answers from a whole page are mostly right below this entropy, and mostly wrong above."""

    count_tiles: int = 24
    """The most tiles that are counted in: on Qwen, enough for a 12 MP image at its own resolution."""
    objects_a_tile: int = 16
    """A counting tile is this many objects wide, which makes each about two of Qwen's tokens wide."""
    most_counted: int = 20
    """More boxes than this are reported as unsure: one that is missed or doubled makes the count wrong."""
    alike: float = 0.8
    """Things of one kind score at least this share of the best one's. Lookalikes score less."""
    touching: float = 1 / 80
    """Of the image's long side: the scout's pieces of one thing lie within a cell of each other."""

    least_contrast: float = 0.55
    """An answer claims a direction if being told that direction, and not its opposite, adds this much to
    its log odds. SmolVLM moved by 0.6 or more for the direction asked about, and by less for most others."""


TUNING = Tuning()
