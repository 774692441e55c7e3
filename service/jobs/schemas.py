"""Requests and replies for jobs."""
