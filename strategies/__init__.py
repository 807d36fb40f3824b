"""The built-in strategies: plugins like anyone's, written against the public API."""
