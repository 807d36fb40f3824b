"""Making the published leaderboard: its rows from a plan, and its pages from the rows."""
