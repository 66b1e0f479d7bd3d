"""What the viewer shows and what its user has chosen. Nothing here knows Qt or napari."""
