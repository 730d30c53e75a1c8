"""A table as CSV, Markdown and LaTeX."""
