"""The `code` verifier, the `functions` task set, and the Python tool."""
