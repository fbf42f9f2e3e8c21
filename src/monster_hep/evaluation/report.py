"""The HTML report: one file that needs no network, scripts or neighbours."""

import base64
from collections.abc import Callable, Mapping
from importlib import resources

import jinja2
from matplotlib.figure import Figure

from monster_hep.evaluation import plots, top_plots
from monster_hep.evaluation.comparison import Comparison
from monster_hep.evaluation.tables import summary_tables
from monster_hep.inference.baselines import LABELS


def html_report(comparison: Comparison, facts: Mapping[str, str]) -> str:
    """The whole report, with ``facts`` about the inputs and models listed at its end."""

    def image(plot: Callable[[Comparison], Figure]) -> str:
        return "data:image/png;base64," + base64.b64encode(plots.render(plot, comparison)).decode()

    p68 = {name: each[f"{comparison.prefix}p68"] for name, each in comparison.accuracy.items()}
    baseline = next((name for name in LABELS if name in p68), None)
    cards = [
        {
            "name": name,
            "colour": colour,
            "p68": p68[name],
            "change": p68[name].value / p68[baseline].value - 1
            if baseline and name not in LABELS
            else None,
        }
        for name, colour in plots.colours(p68).items()
    ]
    source = resources.files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    page: str = template.render(
        events=len(comparison),
        cards=cards,
        tables=summary_tables(comparison),
        facts=facts,
        image=image,
        plots=plots,
        top_plots=top_plots,
    )
    return page
