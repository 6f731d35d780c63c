"""Reaching a host over SSH: the first contact of a run, and the tunnel."""
