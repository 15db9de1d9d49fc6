"""The linear learners by name, and those that a linear-fractional metric adds to a study."""

from bandgate.study import Arm
from bandgate.utility import Utility

LEARNERS = {
    "surrogate": "bandgate.learn.fractional.direct:SurrogateLearner",
    "erm": "bandgate.learn.fractional.baselines:Erm",
    "weighted-erm": "bandgate.learn.fractional.baselines:WeightedErm",
    "plug-in": "bandgate.learn.fractional.baselines:PlugIn",
    "cv-plug-in": "bandgate.learn.fractional.baselines:CrossValidatedPlugIn",
}


def default_arms(utility: Utility) -> dict[str, Arm]:
    """The best of the usual ways and, if the metric has one, its surrogate."""
    names = ["cv-plug-in", *(["surrogate"] if utility.stand_in else [])]
    return {name: Arm(learner=name) for name in names}
