"""What each release offered, as tests. They use only released names, and a later change may add to them but not edit.

`format-1/` was made by commit 8098776: `interface.json` by `surface.py`, `manual/` from the code blocks of its manual,
and `project/` from its examples and from runs that it trained on the model in `tests/fixtures/format-1/base`.
"""
