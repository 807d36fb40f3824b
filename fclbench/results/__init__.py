"""Records, and all that is made from them. Never imports torch."""
