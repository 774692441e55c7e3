"""Every feature through every interface that offers it, on a small input and on one ten times larger."""
