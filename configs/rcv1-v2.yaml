# RCV1-v2, by Lewis et al. (2004): the five token files, and the labels of rcv1-v2.topics.qrels.
#   topictree run 'lyrl2004_tokens_*.dat.gz' --config configs/rcv1-v2.yaml --out runs/rcv1
corpus:
  format: rcv1
  label_file: rcv1-v2.topics.qrels.gz  # a path from the working directory, or a URL
  tokenizer: whitespace  # the tokens are already stems, without stop words
  # The files' names mark 23,149 stories for training. The paper trains on all but 10,000, so split by id instead.
  split_field: null
  test_share: 0.0124
  vocabulary_size: 10000
ntsntm:
  preset: paper
  concentration: 20
