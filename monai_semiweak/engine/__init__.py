"""Plan, trainer, checkpoints, inference and metrics."""
