"""Try a few settings on the host, and keep those that are faster by more than the noise."""
