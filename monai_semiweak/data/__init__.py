"""Dataset layouts, readers, checks, splits, the cache, the sampler and phantoms."""
