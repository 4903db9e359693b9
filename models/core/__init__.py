"""What both models are given."""
