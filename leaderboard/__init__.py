"""The published leaderboard. Its plan and its rows are packaged as `fclbench.published`."""
