"""The built-in scenarios: one scenario file each."""
