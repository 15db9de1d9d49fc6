"""Writing what a run leaves."""

from collections.abc import Sequence

from bandgate.judge.results import Verdict
from bandgate.outputs import MODEL, STUDY, Outputs
from bandgate.serving import ModelCard, save_model
from bandgate.steps.describing import shipped_fit
from bandgate.steps.fitting import Fit
from bandgate.study import Study
from bandgate.study.files import dump_study


def start(outputs: Outputs, study: Study) -> None:
    """Empty the run's folder, and write the study as it will run."""
    outputs.clear()
    outputs.write(STUDY, lambda path: path.write_text(dump_study(study), "utf-8"))


def publish(outputs: Outputs, study: Study, verdict: Verdict, fits: Sequence[Fit]) -> None:
    """Write the chosen challenger's model, whatever the verdict, then the verdict and report."""
    if shipped := shipped_fit(verdict, fits):
        fit, threshold = shipped
        card = ModelCard(
            study=study.name,
            verdict=verdict.verdict,
            metric=verdict.metric,
            budget=verdict.budget,
            threshold=threshold,
            name=fit.job.name,
            arm=fit.job.arm,
            settings=fit.job.settings,
            seed=fit.job.seed,
            read=study.read,
        )
        encoding = fit.job.dataset.encoding_file
        outputs.write(MODEL, lambda path: save_model(path, card, encoding, fit.model_folder))
    outputs.write_verdict(verdict)
