"""The time that a sweep has left. benchmarks/forecast.py measures its error on finished runs."""
