# Reuters-21578, Distribution 1.0, as David Lewis publishes it: the archive, or its reut2-*.sgm files.
#   topictree run reuters21578.tar.gz --config configs/reuters.yaml --out runs/reuters
corpus:
  include: "*.sgm"  # the archive also holds lists of its categories
  filter:
    - modapte != unused  # ModApte's training and test stories
    - labels != ""       # as in the paper, only stories that have a topic
  strip_patterns:
    - '(?i)\breuter\s*\Z'  # every story's last word
  stemmer: english  # the paper's words are stems
  vocabulary_size: 2000
ntsntm:
  preset: paper
  concentration: 10
