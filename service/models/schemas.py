"""Requests and replies for models."""
