"""fclbench against other ways to do the same work: `python -m benchmarks.peers --help`."""
