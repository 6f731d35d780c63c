"""One HTTPS address, with keys, over the hosts: what HAProxy is told, and how it is checked."""
