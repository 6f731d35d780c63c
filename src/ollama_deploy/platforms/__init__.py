"""Each kind of machine that a server can run on, behind one interface."""
