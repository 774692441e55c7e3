"""Compiled code. Nothing here checks a shape: the modules that call it do."""
