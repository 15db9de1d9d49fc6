"""A verdict as one offline page."""

from jinja2 import Template

from bandgate.judge.results import Verdict
from bandgate.report.text import summary


def render(verdict: Verdict) -> str:
    """The content of report.html."""
    page = "<!doctype html><meta charset=utf-8><title>bandgate</title><pre>{{ text }}</pre>"
    return Template(page, autoescape=True).render(text=summary(verdict))
