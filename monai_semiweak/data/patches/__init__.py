"""From cases to training batches: preprocessing, the cache and the sampler."""
