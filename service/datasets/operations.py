"""Rules for datasets."""
