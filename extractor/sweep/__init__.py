"""The experiment on Proposition 5.4: extract programs at growing sizes, and report the growth."""

from extractor.sweep.experiment import sweep
from extractor.sweep.report import Report
from extractor.sweep.rows import Row, Verdict

__all__ = ["Report", "Row", "Verdict", "sweep"]
