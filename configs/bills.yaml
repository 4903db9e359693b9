# Summaries of US Congressional bills by the Congressional Research Service, as JSON Lines with the fields
# id, title, text, labels (the bill's subjects), policy_area and split.
#   topictree run 'bills/*.jsonl.gz' --config configs/bills.yaml --out runs/bills
corpus:
  keep_fields: [title, policy_area]  # carried into each document's result
  # Nearly every summary is phrased with these, whatever its subject.
  extra_stop_words: [act, amends, authorizes, directs, establishes, including, provides, requires, sec, specified]
  min_label_count: 50  # a rarer subject has too few bills to learn its words from
