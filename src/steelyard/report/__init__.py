"""The HTML report, and animations."""

from steelyard.report.html import write_report

__all__ = ["write_report"]
