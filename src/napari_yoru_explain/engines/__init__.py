"""Changed frames in, what became of the target out."""
