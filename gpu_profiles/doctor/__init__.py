"""Checks that run inside a user's server."""
