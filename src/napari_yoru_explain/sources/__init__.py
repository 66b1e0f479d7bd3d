"""What users bring: frames, YORU projects and detection tables."""
