"""The infer stage: new documents through a stored model's tokenizer, vocabulary and tree."""
