"""How hard a stage of a preset looks."""

from dataclasses import dataclass

from situ_agent.imaging import Detail


@dataclass(frozen=True)
class Effort:
    """The sizes, samples and search depth of a `Stage`. The defaults are the `default` preset's.

    Example:
        Stage(["direct", "zoom"], Effort(samples=3, beam=(1,)))
    """

    samples: int = 1
    temperature: float = 0.7
    """Used only with several samples; one sample is greedy."""
    detail: Detail = "medium"
    """The size for a view that names none. The unchanged image is always sent at full size."""
    locate_detail: Detail = "overview"
    probe_detail: Detail = "probe"
    weighs_evidence: bool = True
    """Whether candidates get a support, and their entropy leaves filler out."""
    is_thorough: bool = True
    """False trusts the scouts, or else the overview's boxes, and sends close views alone."""
    proposals: int = 3
    """How many of the scouts' places the model looks at."""
    beam: tuple[int, ...] = (3, 2, 1, 1, 1, 1)
    """In a search by probes, how many tiles of each level are opened."""
