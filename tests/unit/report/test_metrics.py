import re
from html import unescape

import numpy as np
import pytest

from bandgate import compare
from bandgate.report.html import render
from bandgate.report.text import summary

FORMULA = "3tp/(3tp+fp+2fn)"


def verdict_under(metric):
    rng, size = np.random.default_rng(0), 3_000
    labels = rng.random(size) < 0.1
    old, *new = rng.normal(size=(4, size)) + np.outer([1.5, 2.5, 2.5, 2.5], labels)
    return compare(
        labels,
        old,
        new,
        metric=metric,
        shipped=0,
        threshold=1.7,
        baseline_threshold=None if metric == "auc" else 1.4,
        times=np.datetime64("2026-03-02") + np.arange(size) % 12,
        segments=np.arange(size) < 1_500,
    )


@pytest.mark.parametrize(
    ("metric", "heading"), [("auc", "AUC"), ("jaccard", "Jaccard index"), (FORMULA, FORMULA)]
)
def test_the_screen_and_the_page_speak_of_the_metric_in_use(metric, heading):
    verdict = verdict_under(metric)
    screen = summary(verdict)
    page = unescape(re.sub(r"<(style|svg).*?</\1>|<[^>]*>", " ", render(verdict), flags=re.DOTALL))
    assert f"1 point of {heading} over baseline is shown" in screen
    assert f"{verdict.arms['challenger'].value:.1%}" in screen
    assert ("Recall" in screen) == (metric != "auc")
    assert f"{heading} per day" in page and "Jackknife by day" in " ".join(page.split())
    assert not re.search("[Cc]overage|[Bb]udget|None", screen + page)
