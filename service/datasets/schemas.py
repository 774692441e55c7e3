"""Requests and replies for datasets."""
