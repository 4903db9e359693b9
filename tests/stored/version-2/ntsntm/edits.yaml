# Edits of a topic tree, in order. `topictree edit RUN apply FILE` makes those that the run lacks.
format: 1
model_id: 020a0ee9bfa11c14
edits:
- merge: [4, 5]
  about: nbbza nbbzb nbbzc nbbzd, nbbzf, nbbze, nbzbc, nbzbh; nbazb, nbaza, nbazc, nbza nbzc nbze, nbaze
- split: 4
  into: 2
  ids: [11, 12]
  about: nbbza nbbzb nbbzc nbbzd, nbaza, nbbzf, nbbze, nbazc
- {drop: 10, about: 'ncbzc ncbzd ncbzg, ncbzb, ncbza, nzbb nzbh, ncbze ncbzg'}
- group: [2, 3]
  ids: [13]
  text: A group
  about: naza nazb, nbcza nbczb, naaza naazb, naza nazc naze; ncza, nczc, nczb, nczbf, ncaza ncazb ncazc
