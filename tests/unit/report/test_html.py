import re
import subprocess
import sys
from html import unescape

import matplotlib
import pytest

from bandgate.core.budget import Budget
from bandgate.core.checks import Check, Status
from bandgate.gate.verdict import PeriodResult, Verdict
from bandgate.report import charts, forest_plots
from bandgate.report.html import render
from bandgate.report.opening import opening
from tests.unit.report.verdicts import KINDS, page_of, study, table, verdict_of

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error")]

EVERY_SECTION = (
    "lift seeds budget periods segments value drivers checks diagnosis training settings provenance"
)


def words(page):
    return " ".join(unescape(re.sub(r"<style>.*?</style>|<[^>]*>", "", page, flags=re.S)).split())


def section(name, page):
    return words(re.search(f'<section id="{name}">.*?</section>', page, flags=re.S)[0])


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_verdict_gives_a_page_that_stands_alone(kind):
    page = page_of(kind)
    tags = " ".join(re.findall(r"<[^>]*>", page))
    assert not re.search(r"<script|<img|src=\"|://|href=\"(?!#|data:)", tags)
    assert not re.search(r"\b(None|nan|inf)\b", words(page))
    assert page.replace("\n", "").isprintable()
    ids = re.findall(r' id="([^"]*)"', tags)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'(?:href="|url\()#([\w-]+)', tags)) <= set(ids)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("adopt", EVERY_SECTION),
        ("fixed-models", "lift budget checks provenance"),
        ("no-labels", "checks provenance"),
        ("rejected", "checks"),
    ],
)
def test_a_section_appears_only_when_it_has_something_to_show(kind, expected):
    assert re.findall(r'<section id="(\w+)"', page_of(kind)) == expected.split()


@pytest.mark.parametrize("kind", ["champion", "inconclusive", "no-labels", "rejected"])
def test_the_page_opens_with_the_terminal_s_words(kind):
    verdict = verdict_of(kind)
    screen, top = opening(verdict), words(page_of(kind).partition("<section")[0])
    facts = [fact.text for fact in (*screen.notices, *screen.results, *screen.conditions)]
    findings = [check.message for check in screen.findings]
    for sentence in (
        screen.headline,
        screen.overview,
        *verdict.reasons,
        *facts,
        *findings,
        *screen.passed,
    ):
        assert sentence.replace("`", "") in top


def test_the_page_depends_on_verdict_json_alone():
    stored = Verdict.from_json(verdict_of("adopt").to_json(), "verdict.json")
    users_own = {"text.usetex": True, "font.size": 30, "svg.fonttype": "path"}
    with matplotlib.rc_context(users_own):
        assert render(stored) == page_of("adopt")
        assert matplotlib.rcParams["font.size"] == 30


def test_another_process_writes_the_same_page_without_pyplot_or_torch():
    program = (
        "import sys; from bandgate.gate.verdict import Verdict; "
        "from bandgate.report.html import render; "
        "page = render(Verdict.from_json(sys.stdin.buffer.read(), 'stdin')); "
        "assert not {'matplotlib.pyplot', 'torch', 'lightgbm'} & set(sys.modules); "
        "sys.stdout.buffer.write(page.encode())"
    )
    stored = verdict_of("adopt").to_json().encode()
    page = subprocess.check_output([sys.executable, "-c", program], input=stored)
    assert page.decode() == page_of("adopt")


def test_each_baseline_is_plotted_against_the_margin_that_it_had_to_clear():
    verdict = verdict_of("two-baselines")
    rows = {
        (row.label, row.note): (row.lift, row.margin) for row in forest_plots.lifts(verdict).rows
    }
    assert len(verdict.comparisons) == 2
    for each in verdict.comparisons:
        pair = f"pauc over {each.baseline}"
        assert rows[pair, "mean over seeds"] == (each.lift, 0.01)
        assert rows[pair, "shipped model"] == (each.shipped_lift, 0.01)
        assert rows[pair, "value caught"] == (each.value_lift, -0.05)
    assert rows["pauc over ce", "for information only"] == (verdict.contrasts[0].lift, None)


@pytest.mark.parametrize(
    ("kind", "outcome"),
    [("adopt", "clears"), ("keep", "falls short"), ("inconclusive", "inconclusive")],
)
def test_the_word_beside_the_lift_agrees_with_the_gate(kind, outcome):
    assert f"pauc over incumbent {outcome}mean over seeds" in section("lift", page_of(kind))


def test_a_lift_that_a_failed_check_voids_is_marked_as_not_valid():
    voided = study(2.15, checks=[Check("training", Status.FAIL, "The band was empty.")])
    assert voided.lift.low > 0.1
    assert "not valid" in section("lift", render(voided))
    assert "not valid" not in page_of("adopt")


def test_every_seed_of_every_arm_is_shown_and_a_failed_one_says_so():
    shown = section("seeds", page_of("failed-seed"))
    for name in ("ce", "pauc", "lightgbm"):
        seeds = verdict_of("failed-seed").arms[name].seeds
        assert ", ".join("failed" if each is None else f"{each:.1%}" for each in seeds) in shown
    assert "failed" in shown


def test_many_segments_are_all_listed_and_no_veto_is_left_out_of_the_plot():
    verdict = verdict_of("large")
    assert len(forest_plots.segments(verdict).rows) == 16
    assert len(set(re.findall(r"store \d+", section("segments", page_of("large"))))) == 500
    harmed = [each.model_copy(update={"status": Status.FAIL}) for each in verdict.segments[-40:]]
    vetoed = verdict.model_copy(update={"segments": (*verdict.segments[:-40], *harmed)})
    assert {row.label for row in forest_plots.segments(vetoed).rows} == {
        each.name for each in harmed
    }


def test_many_periods_are_pooled_by_their_positives():
    few = PeriodResult(start="2025-01-01", positives=1, baseline=0, challenger=1, lift=1)
    many = PeriodResult(start="2025-01-02", positives=9, baseline=0.5, challenger=0.5, lift=0)
    none = PeriodResult(start="2025-01-03", positives=0)
    first, *_, last = charts.merge_periods([few, many, none] * 30 + [none] * 3)
    assert first == PeriodResult(
        start="2025-01-01", positives=10, baseline=0.45, challenger=0.55, lift=0.1
    )
    assert last == none
    assert "Lift per 12 days" in section("periods", page_of("large"))


def test_budgets_that_round_to_one_count_are_listed_once():
    assert section("budget", page_of("large")).count("1/day") == 2  # positives, and their value


@pytest.mark.parametrize("budget", ["1/day", "40%", "0.01%", "2%/week"])
def test_extreme_budgets_on_a_single_day_still_draw(budget):
    verdict = study(2.0, rows=table(days=1), budget=Budget.parse(budget))
    assert f"{budget} judged" in section("budget", render(verdict))


def test_the_details_that_the_flow_adds_reach_the_page():
    page, verdict = page_of("adopt"), verdict_of("adopt")
    assert verdict.diagnosis["summary"] in section("diagnosis", page)
    spread = " / ".join(f"{tier['positives']:.1%}" for tier in verdict.diagnosis["tiers"])
    assert spread in section("diagnosis", page)
    assert "Negatives in the band" in section("training", page)
    assert "Temperature" not in section("training", page)
    assert "hidden64, 32" in section("settings", page)
    assert "amt[7d] 31.0%" in section("drivers", page)
    assert "Data SHA-256" + "9f" * 32 in section("provenance", page)
    assert all(check.message in section("checks", page) for check in verdict.checks)


def test_a_lift_that_clears_is_not_shown_as_a_win_when_a_segment_vetoes():
    def opening(kind):
        return words(page_of(kind).partition("<ul>")[0])

    assert verdict_of("veto").lift.low > 0.1
    assert "does not decide" in opening("veto") and "clears" not in opening("veto")
    assert "clears" in opening("adopt") and "does not decide" not in opening("adopt")


def test_a_study_key_looks_like_code_and_a_quoted_name_keeps_its_backticks():
    check = Check("drift", Status.WARN, "'`a`' and '`<b>`' drift. List them under `exclude:`.")
    page = render(verdict_of("rejected").model_copy(update={"checks": (check,)}))
    assert set(re.findall("<code>(.*?)</code>", page)) == {"exclude:"}
    assert "'`a`' and '`<b>`' drift." in words(page)


def test_the_page_leads_with_counts_and_money_against_each_baseline():
    verdict = verdict_of("two-baselines")
    top = words(page_of("two-baselines").partition("<ul")[0])
    lines = [line for line in str(verdict).splitlines() if line.startswith("Against ")]
    assert len(lines) == 2 and all(line in top for line in lines)
    assert f"Lift over {verdict.baseline}" in top
