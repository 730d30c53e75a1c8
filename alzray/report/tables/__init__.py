"""The report's tables. Each selects rows of the scores or the comparisons, and names its columns."""
