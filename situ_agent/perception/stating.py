"""Giving an answer that an action worked out for itself."""

from situ_agent.imaging import View
from situ_agent.perception.action import Verdict
from situ_agent.perception.scene import Scene
from situ_agent.perception.tuning import TUNING
from situ_agent.replies.words import words_of


def stated(view: View, answer: str, fact: str, scene: Scene, doubt: str | None = None) -> Verdict | View:
    """The answer as it is. If there are options and none is this very answer, the model picks one.

    Args:
        view: What shows the answer, with its support.
        answer: In a word or two.
        fact: The same as a sentence, which the model then reads with the view.
        scene: The path's scene.
        doubt: Makes the result `unsure`. The model is not told a fact that is in doubt.
    """
    if scene.plan.is_doubtful:  # It may be the answer to another kind of question.
        view = view.replace(support=min(view.support or 0.0, TUNING.unverified_support))
    offered = scene.question.options or [answer]
    if same := next((each for each in offered if words_of(each) == words_of(answer)), None):
        return Verdict.from_chances(view, {same: 1.0}, scene).model_copy(update={"doubt": doubt})
    return view.replace(support=TUNING.unverified_support) if doubt else view.describe(fact)
