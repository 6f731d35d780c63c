"""From the evidence that a host gathers to a verdict on its server."""
