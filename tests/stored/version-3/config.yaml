# Every setting in force. Later commands reuse those listed under `given`; change them with --set.
format: 2
given:
- corpus.excerpt_length
- corpus.keep_fields
- corpus.stop_words
- ntsntm.embedding_size
- ntsntm.epochs
- ntsntm.widths
- treelad.sweeps
seed: 0
corpus:
  format: auto
  text_field: text
  id_field: id
  label_field: labels
  split_field: split
  keep_fields:
  - year
  filter: []
  label_delimiters: ;|
  label_path_separator: '>'
  missing_labels: null
  embedding_field: null
  label_file: null
  encoding: null
  delimiter: null
  quotes: null
  columns: []
  index_vocabulary: null
  first_index: 1
  max_document_mb: 100.0
  include: []
  per_source: {}
  sample: null
  on_error: fail
  max_rejected_share: 0.5
  repeated_ids: all
  validation_share: 0.05
  test_share: 0.1
  tokenizer: words
  strip_patterns: []
  cleaning:
  - markup
  - addresses
  - line_hyphens
  - boilerplate
  stop_words:
  - en
  - fr
  extra_stop_words: []
  stop_words_file: null
  stemmer: null
  phrases: false
  excerpt_length: 40
  chunk_words: null
  vocabulary: null
  vocabulary_size: auto
  min_df: null
  max_df: null
  min_label_count: 1
  max_labels: 10000
ntsntm:
  preset: default
  depth: 3
  max_widths: null
  widths:
  - 3
  - 7
  seeds: []
  embeddings: null
  concentration: 20.0
  active_mass: 0.95
  epochs: 30
  batch_size: null
  learning_rate: 0.01
  cooldown: 0.9
  patience: 10
  embedding_size: 8
  hidden_size: 256
  level_latent_size: 16
  encoder: word-vectors
  start: cooccurrence
  links: consensus
  guide_weight: 1.0
  stick_kl: sampled
  kl_weight: 0.15
  word_dropout: 0.7
  coherence_weight: 1.5
  overlap_weight: 0.18
treelad:
  preset: default
  sampler: ad-lda
  sweeps: 10
  burn_in: 0.5
  tree_rule: cover
  taxonomy: null
  on_unknown_label: fail
  move_labels: false
  subtree: paths
  path_assumption: minimal
  child_concentration: 0.003
  stop_probability: 0.5
  stop_concentration: 2.0
  placement_concentration: 0.1
  root_smoothing: 0.1
  parent_strength: 200.0
  own_words: true
  classifier: true
  learn_from_unlabelled: true
  embeddings: auto
  classifier_cost: 0.5
  classifier_documents: 250000
  classifier_passes: null
documents:
  min_weight: 0.001
  outlier_above: 0.95
  max_labels: 50
  training_scores: folds
evaluate:
  reference: []
  split: all
  cooccurrence: document
  window_size: 10
  window_rule: gensim
  top_words:
  - 5
  - 10
  - 15
  perplexity_documents: 20000
  gold_field: null
report:
  title: null
  excerpts: true
  documents: null
