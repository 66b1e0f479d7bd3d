"""Many events at once, and the run folder that keeps them."""
