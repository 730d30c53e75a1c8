"""The report's figures. This file imports nothing, since matplotlib is slow to import and a rerun draws nothing."""

FORMATS = ("png", "pdf")
STAMP = "alzray fits"  # the key, in a PNG file's metadata, of the fits that it shows
