"""What the resolver must know to name a generated folder, as it reads no file."""

FOLDERS = "folders"
"""Under $CUDAFIX_HOME: views and the other folders of links."""
CACHES = "caches"
"""Under $CUDAFIX_HOME: frameworks' caches, where their usual place cannot run code."""

TEMPLATES_DIGEST = "cc254a3a2fce"
"""Of templates/view/*. It is part of the name of every folder that holds one; a test recomputes it."""
