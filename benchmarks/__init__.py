"""Benchmarks that take minutes and an idle machine."""
