"""The steps that `pipeline.py` strings together."""
