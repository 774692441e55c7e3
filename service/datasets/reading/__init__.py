"""Read a file as people export it. Importing these modules loads pyarrow, so do it on first use."""
