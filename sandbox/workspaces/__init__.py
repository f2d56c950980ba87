"""Workspaces: a private file system and a shell, in Docker or bubblewrap, that last until they are closed.

    Workspaces.open(blueprint) ── Workspace ── Connection ── keeper.sh, the first process inside
                                                  │
                              made by docker.py, bubblewrap.py or, on another machine, cluster.py

Start at `workspace.py`. Inside, only bash, GNU coreutils, find and tar are needed, so an image may lack Python.
"""
