"""From tasks to scored groups of rollouts.

Start at `player.py`, where one coroutine plays one episode. `sampler_queue.py` batches the episodes' requests, and
`codec.py` turns messages into tokens: ids that were sampled are never encoded again. `cut_off.py` and `error_watch.py`
deal with episodes that got no verdict. This package may import `samplers` and `model`, and knows nothing of the update.
"""
