"""Timings. Run each module from the top of the checkout, as in `python -m benchmarks.maps`."""
