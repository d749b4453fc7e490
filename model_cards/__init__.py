"""Cards of the bundled checkpoints. `python -m zoo.checkpoint.card` generates them."""
