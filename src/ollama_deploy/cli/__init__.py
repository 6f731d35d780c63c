"""The command line."""

import atexit
import gc
import os

# A command is mostly imports, whose objects live to the end. Searching them for garbage, at the
# start and again at exit, took a tenth of its time.
gc.set_threshold(100_000)
atexit.register(gc.freeze)
# Nothing here uses pydantic's plugins, and the search for them opens every installed package.
os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
