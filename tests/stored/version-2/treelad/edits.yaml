# Edits of a topic tree, in order. `topictree edit RUN apply FILE` makes those that the run lacks.
format: 1
model_id: 103f0620068854c1
edits:
- {name: 1, text: A name, about: n1}
