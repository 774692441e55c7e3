"""Rules for sessions."""
