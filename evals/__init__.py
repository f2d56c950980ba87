"""Measures reflection, self-correction and the other behaviours of reasoning, and reports on them."""
