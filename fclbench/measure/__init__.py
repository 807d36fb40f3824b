"""Scores, energy and traffic."""
