"""What a user needs to check predictions: volumes, flags, an order of review, and a page to look through."""
