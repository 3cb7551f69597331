"""One Situ for all the graphs, so that they share a model and its limit on requests."""

import os

from situ_agent import Situ

situ = Situ(preset=os.environ.get("SITU_PRESET", "default"))
