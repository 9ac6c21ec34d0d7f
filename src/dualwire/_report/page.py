"""The sections as one HTML page."""

import base64
import itertools
from importlib.metadata import version

import jinja2

from dualwire._base.progress import Show
from dualwire._report.drawing import PIXELS, image
from dualwire._report.evidence import Evidence
from dualwire._report.parts import Panel
from dualwire._report.sections import compose

MOST_PANELS = 80
"""This many keep a page under 3 MB."""


def render(evidence: Evidence, title: str, show: Show) -> str:
    """The page. If there are too many panels, the longest charts are cut short, and say so."""
    content = compose(evidence)
    sizes = [len(chart.panels) for section in content for chart in section.charts]
    totals = {most: sum(min(size, most) for size in sizes) for most in range(1, max(sizes) + 1)}
    most = max((most for most, total in totals.items() if total <= MOST_PANELS), default=1)
    done = itertools.count(1)

    def source(panel: Panel) -> str:
        show("Drawing the report", next(done) / totals[most])
        return f"data:image/webp;base64,{base64.b64encode(image(panel)).decode()}"

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("dualwire._report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("page.html").render(
        title=title,
        evidence=evidence,
        verdict=evidence.comparison.verdict,
        sections=content,
        most=most,
        source=source,
        pixels=PIXELS,
        version=version("dualwire"),
    )
