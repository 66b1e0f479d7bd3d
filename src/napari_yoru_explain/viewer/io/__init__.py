"""The reader and the writers that napari calls."""
