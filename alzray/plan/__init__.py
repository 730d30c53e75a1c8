"""Sweep file + Cohort → Fits."""
