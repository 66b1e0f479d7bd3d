"""Many detections: what is asked, and who computes it."""
