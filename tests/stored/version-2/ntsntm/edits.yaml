# Edits of a topic tree, in order. `topictree edit RUN apply FILE` makes those that the run lacks.
format: 1
model_id: 020a0ee9bfa11c14
edits:
- merge: [4, 5]
  about: nbbze, nbbzf, nbbza nbbzb nbbzc nbbzd, nbzbc; nbazb, nbaza, nbazc, nbza nbzc nbze
- split: 4
  into: 2
  ids: [11, 12]
  about: nbbze, nbaza, nbbzf, nbazc
- {drop: 10, about: 'ncbzc ncbzd ncbzg, ncbzb, ncbza, nzbb nzbh'}
- group: [2, 3]
  ids: [13]
  text: A group
  about: naza nazb, nbcza nbczb, naaza naazb, naza nazc naze; ncza, nczc, nczb, nczbf
