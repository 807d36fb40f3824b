"""Choosing every strategy's settings on equal terms, and handing them to later runs."""

DEFAULT_TRIALS = 16
MOST_TRIALS = 1_000
