"""Exact ways to convolve that are faster on a CPU than torch's own."""
