"""The audit: builds completions from the user's own tasks, with no model, and checks how the rubric ranks them."""
