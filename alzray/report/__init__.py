"""Run folder → statistics, tables, figures and the page."""
