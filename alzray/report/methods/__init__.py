"""The methods section. Its prose is in `templates/methods` and `templates/tasks`."""
