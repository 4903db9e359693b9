"""From text to tokens and bags of words."""
