"""The HTML report: one file that needs no network, scripts or neighbours."""

import base64
from collections.abc import Callable, Mapping
from importlib import resources

import jinja2
from matplotlib.figure import Figure

from monster_hep.evaluation import plots
from monster_hep.evaluation.comparison import Comparison
from monster_hep.evaluation.sample import BASELINE
from monster_hep.evaluation.tables import summary_tables


def html_report(comparison: Comparison, facts: Mapping[str, str]) -> str:
    """The whole report, with ``facts`` about the inputs and models listed at its end."""

    def image(plot: Callable[[Comparison], Figure]) -> str:
        return "data:image/png;base64," + base64.b64encode(plots.render(plot, comparison)).decode()

    baseline = comparison.accuracy[BASELINE]["p68"].value
    cards = [
        {
            "name": name,
            "colour": colour,
            "p68": comparison.accuracy[name]["p68"],
            "change": None
            if name == BASELINE
            else comparison.accuracy[name]["p68"].value / baseline - 1,
        }
        for name, colour in plots.colours(comparison.predictions).items()
    ]
    source = resources.files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    page: str = template.render(
        events=len(comparison.sample),
        cards=cards,
        tables=summary_tables(comparison),
        facts=facts,
        image=image,
        plots=plots,
    )
    return page
