# 20 Newsgroups, the "bydate" archive as Jason Rennie publishes it. It is read without unpacking:
#   topictree run 20news-bydate.tar.gz --config configs/20newsgroups.yaml --out runs/20newsgroups
# Folder names give each post its label and its split.
corpus:
  strip_patterns:
    - '\A(?:.+\n)+\n'                     # the mail header, which names the group
    - '^.*\b(?:writes|wrote):[ \t]*$'     # the line that introduces a quotation
    - '^-- ?\n(?:.*\n){0,12}.*\Z'         # the signature
    - '(?<!\S)[^\s@]+@\S+'                # addresses
  vocabulary_size: 1995  # as in the paper; to use the paper's own word list, name it in corpus.vocabulary
ntsntm:
  preset: paper
  concentration: 20
