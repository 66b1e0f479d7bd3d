"""The incremental engine: recompute only what a patch changes and the target depends on."""
