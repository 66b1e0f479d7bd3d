"""The plugin in napari: reader, writers, layers and the dock widget."""
