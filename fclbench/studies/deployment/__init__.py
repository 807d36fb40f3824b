"""A federation of real sites, as a Flower app: writing it, and its two sides."""
