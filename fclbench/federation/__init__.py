"""What a strategy is written against: its hooks, its state, a client and a server."""
