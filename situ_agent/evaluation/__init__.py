"""`situ eval`: data sets, the runner, its stored results, and the tables made from them."""

from situ_agent.evaluation.calibrating import Fit, calibrate
from situ_agent.evaluation.runner import evaluate
from situ_agent.evaluation.store import Record, read_run
from situ_agent.evaluation.summary import Summary, summarise

__all__ = ["Fit", "Record", "Summary", "calibrate", "evaluate", "read_run", "summarise"]
