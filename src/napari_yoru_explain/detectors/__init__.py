"""Every model family that YORU runs, behind one interface."""
