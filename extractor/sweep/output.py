"""Writing a report in the format of a file's extension."""

import csv
import io
from base64 import b64encode
from dataclasses import asdict
from pathlib import Path

from circuits.support.files import written
from extractor.sweep.growth import SIZES_FOR_EXPONENT
from extractor.sweep.report import BOUND, QUANTITIES, Report

EXTENSIONS = (".html", ".csv", ".pdf", ".svg", ".png")
_COLUMNS = {
    "seed": "seed",
    "verdict": "verdict",
    "variables": "variables n",
    "steps": QUANTITIES["steps"],
    "real_operations": QUANTITIES["real_operations"],
    "trace_gates": "trace gates",
    "textbook_gates": "textbook gates",
    "bound": "bound",
    **QUANTITIES,
    "width": "least width",
    "float_digits": "digits in float64",
    "queries_agree": "equals enumeration",
}


def save(report: Report, path: Path) -> None:
    kind = path.suffix.lower()[1:]
    if kind == "csv":
        content = _csv(report).encode()
    elif kind == "html":
        content = _page(report).encode()
    else:
        from extractor.sweep.figures import overview  # Matplotlib is slow to import

        content = overview(report.families, kind)
    with written(path) as file:
        file.write(content)


def _page(report: Report) -> str:
    """One HTML page, which needs no other file and runs no script."""
    from jinja2 import Environment, PackageLoader

    from extractor.sweep.figures import overview, sizes_by_family

    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True)
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    return environment.get_template("report.html").render(
        report=report,
        overview=overview,
        sizes_by_family=sizes_by_family,
        quantities=QUANTITIES,
        columns=_COLUMNS,
        bound=BOUND,
        sizes_for_exponent=SIZES_FOR_EXPONENT,
    )


def _csv(report: Report) -> str:
    parameters = dict.fromkeys(name for row in report.rows for name in row.sizes)
    records = []
    for row in report.rows:
        fields = asdict(row)
        sizes = fields.pop("sizes")
        record = {"program": "", **{f"param_{name}": sizes.get(name) for name in parameters}}
        records.append(record | {name: _inert(value) for name, value in fields.items()})
    text = io.StringIO()
    writer = csv.DictWriter(text, list(records[0]))
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue()


def _inert(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
