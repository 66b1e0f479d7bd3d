"""Runs on disk: typed records, and the folders and stacks that hold them."""
