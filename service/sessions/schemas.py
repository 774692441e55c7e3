"""Requests and replies for sessions."""
