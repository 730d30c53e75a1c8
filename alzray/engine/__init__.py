"""The only code that imports Ray. Import its other modules inside `session.ray_session`."""
