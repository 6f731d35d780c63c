"""From a host's survey to its deployment, and the files that a run writes. Pure functions."""
