"""Searches for a way to be paid that needs only the prompt, as a policy would.

A `Strategy` is a recipe for a reply; start at `strategy.py`. `breeding.py` proposes strategies, and `climb.py` keeps
those that earn most and confirms them on tasks that it has not used. This package imports the rest of `auditing`.
"""
