"""The report: one HTML page, and the same figures as files."""

from fclbench.results.report.writing import report, write_sweep_figures

__all__ = ["report", "write_sweep_figures"]
