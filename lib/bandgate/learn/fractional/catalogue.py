"""The linear learners by name."""

LEARNERS = {
    "surrogate": "bandgate.learn.fractional.direct:SurrogateLearner",
    "erm": "bandgate.learn.fractional.baselines:Erm",
    "weighted-erm": "bandgate.learn.fractional.baselines:WeightedErm",
    "plug-in": "bandgate.learn.fractional.baselines:PlugIn",
    "cv-plug-in": "bandgate.learn.fractional.baselines:CrossValidatedPlugIn",
}
