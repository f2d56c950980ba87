"""Worker processes that run a verifier where the host can kill it."""
