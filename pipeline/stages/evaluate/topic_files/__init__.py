"""Lists of topics' words, as other tools save them."""
