"""The methods section and the reporting checklist. Their prose is in `templates/methods` and `templates/tasks`."""
