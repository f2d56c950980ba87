"""Samplers take new weights, and turn token ids into token ids, log-probs and finish reasons."""
