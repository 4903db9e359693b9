# WikiText-103, by Merity et al.: the archive, or its three wiki.*.tokens files.
#   topictree run wikitext-103-v1.zip --config configs/wikitext-103.yaml --out runs/wikitext
# Each article is a document, and the files' names give the splits.
corpus:
  strip_patterns:
    - '<unk>'     # stands for a rare word
    - '@[-.,]@'   # stands for punctuation within a word or number
  vocabulary_size: 20000
ntsntm:
  preset: paper
  concentration: 20
