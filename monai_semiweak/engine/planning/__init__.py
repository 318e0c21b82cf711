"""From a dataset's fingerprint and a budget to a plan."""
