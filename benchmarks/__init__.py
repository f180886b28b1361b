"""Measurements through the real service. Run each as `python -m benchmarks.NAME`."""
