"""Writing a report in the format of a file's extension."""

import csv
import io
from dataclasses import asdict
from pathlib import Path

from circuits.support.files import written
from extractor.sweep.findings import Report

EXTENSIONS = (".html", ".csv", ".pdf", ".svg", ".png")


def save(report: Report, path: Path) -> None:
    kind = path.suffix.lower()[1:]
    if kind == "csv":
        content = _csv(report).encode()
    elif kind == "html":
        from extractor.sweep.page import page  # Matplotlib is slow to import

        content = page(report).encode()
    else:
        from extractor.sweep.figures import overview

        content = overview(report.families, kind)
    with written(path) as file:
        file.write(content)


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
