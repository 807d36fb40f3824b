"""Where work happens: transports carry calls, and executors carry runs."""
