"""`fclbench check`: small runs that show whether a strategy's results can be trusted."""
