"""Planning, training, inference and evaluation, and the plan, checkpoint and metrics that they share."""
