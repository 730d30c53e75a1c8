"""One Fit → predictions."""
