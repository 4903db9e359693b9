# Edits of a topic tree, in order. `topictree edit RUN apply FILE` makes those that the run lacks.
format: 1
model_id: 2f9bd689d2d9754c
edits:
- {name: 1, text: A name, about: n1}
