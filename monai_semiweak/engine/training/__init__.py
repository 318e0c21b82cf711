"""From a dataset to a finished run. `run.train` is the way in."""
