"""Plain values: boxes, detections, settings, statuses and errors."""
