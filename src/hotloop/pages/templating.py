"""The reports' templates, in which all text is escaped."""

import math

import jinja2


def template(package: str, name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(each) for each in (package, "hotloop.pages")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["figures"] = figures
    return environment.get_template(name)


def figures(value: float) -> str:
    """Three significant digits, without an exponent."""
    if not math.isfinite(value) or value <= 0:
        return "\N{EN DASH}"
    return f"{value:,.{max(2 - math.floor(math.log10(float(f'{value:.3g}'))), 0)}f}"
