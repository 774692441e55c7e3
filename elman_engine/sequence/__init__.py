"""The sequence task: the plain network, from input columns to target columns."""
