"""The built-in sample: drawn flies and a small network trained on them."""
