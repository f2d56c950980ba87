"""From files and the Hub to rows, and from rows to tasks.

A cell keeps the text that the user wrote, and a row that cannot be read stops the command with its file and line. Start
at `sources.py` for rows, then `columns.py` and `tasks.py` for what they mean. It imports no other package of ours.
"""
