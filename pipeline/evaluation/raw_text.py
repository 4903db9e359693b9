"""Count pairs in raw text: a prepared corpus's sources read again, or sources that were never prepared."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Self

import numpy as np

from topictree.errors import InputError
from topictree.models.cooccurrence import Counts, WordPairs
from topictree.pipeline.cluster import Cluster
from topictree.pipeline.corpus.blocks import Block, Job, batched, tokenise_part
from topictree.pipeline.corpus.groups import Group
from topictree.pipeline.corpus.provenance import Provenance, Recipe
from topictree.pipeline.corpus.reading.records import Document, Findings
from topictree.pipeline.corpus.repeats import find_repeats
from topictree.pipeline.corpus.sample import find_cutoffs, in_sample
from topictree.pipeline.corpus.selection import Selection
from topictree.pipeline.corpus.splits import SplitRule
from topictree.pipeline.corpus.stored import SPLITS, Corpus
from topictree.pipeline.corpus.text.tokenizer import Tokenizer
from topictree.pipeline.evaluation.counting import deal
from topictree.pipeline.evaluation.settings import EvaluateSettings
from topictree.pipeline.progress import Progress
from topictree.pipeline.run import Run
from topictree.pipeline.storage import Location

_NOT_FOR_OTHER_SOURCES: dict[str, object] = {
    **dict.fromkeys(("label_field", "label_file", "split_field", "sample", "vocabulary", "stop_words_file")),
    **{name: [] for name in ("filter", "include", "keep_fields")},
}
_BY_DOCUMENT = "or set evaluate.cooccurrence=document."


@dataclass(frozen=True)
class RawText:
    recipe: Recipe
    drops_repeats: bool = False

    @classmethod
    def behind(cls, owner: Run, corpus: Corpus) -> Self:
        """The very files that a corpus was prepared from."""
        provenance, need = Provenance.read(corpus.folder), "Sliding windows need the raw text"
        if provenance is None:
            raise InputError(f"{need}, but {corpus.folder} does not name its sources. Prepare it again, {_BY_DOCUMENT}")
        try:
            recipe = Recipe.of(owner, provenance.sources)
        except InputError as error:
            raise InputError(
                f"{need} behind {corpus.folder}. {error} If it has moved, name it in evaluate.reference, {_BY_DOCUMENT}"
            ) from error
        if recipe.fingerprint != provenance.inputs_fingerprint:
            raise InputError(
                f"{need}, but {', '.join(provenance.sources[:3])} or the corpus settings may have changed since "
                f"{corpus.folder} was prepared. Run `topictree prepare` again, which keeps the models if the documents "
                "are the same, or name the sources in evaluate.reference to count them as they are now."
            )
        return cls(recipe, owner.settings.corpus.repeated_ids != "all" and provenance.summary.repeated_ids > 0)

    @classmethod
    def other(cls, run: Run, sources: Sequence[str], corpus: Corpus) -> Self:
        """Every document of some sources, read with the run's fields and format, and the corpus's tokenizer."""
        reading = run.settings.corpus.everywhere(_NOT_FOR_OTHER_SOURCES)
        recipe = Recipe.of(replace(run, settings=run.settings.model_copy(update={"corpus": reading})), sources)
        return cls(replace(recipe, tokenizer=Tokenizer.from_stored(corpus.manifest.tokenizer)))

    def count(
        self, pairs: WordPairs, settings: EvaluateSettings, run: Location, cluster: Cluster, progress: Progress
    ) -> tuple[Counts, int]:
        """The counts, and how many documents they are from."""
        reading, parts = self.recipe.inputs.reading, self.recipe.inputs.parts(cluster)
        cutoffs = find_cutoffs(reading, parts, cluster, progress)
        jobs = [Job(part, str(index), cutoffs[index]) for index, part in enumerate(parts)]
        scratch = run / f".work-evaluate-{uuid.uuid4().hex}"
        selects = settings.split != "all" or self.drops_repeats
        try:
            work: list[tuple[Job, Group]] = [(job, Group(0, [])) for job in jobs]
            selection = None
            if selects:
                selection, work = self._select(jobs, scratch, cluster, progress)
            counter = _Counter(replace(self.recipe, inputs=replace(self.recipe.inputs, sources=[])), selection)
            with progress.step("Counting word pairs in the text", "bytes", sum(part.size for part in parts)) as step:
                totals = cluster.reduce(
                    partial(counter.count_text, pairs, settings),
                    deal(work, cluster),
                    partial(np.sum, axis=0),
                    lambda done: step.advance(sum(job.part.size for job, _ in done)),
                )
        finally:
            if selects:
                scratch.remove()
        return totals[:-1], int(totals[-1])

    def _select(
        self, jobs: list[Job], scratch: Location, cluster: Cluster, progress: Progress
    ) -> tuple[Selection, list[tuple[Job, Group]]]:
        """Splits and repeated ids depend on the whole corpus, so prepare's first passes are made again."""
        reading = self.recipe.inputs.reading
        with progress.step("Finding each document's split", "bytes", sum(job.part.size for job in jobs)) as step:
            task = partial(tokenise_part, reading, self.recipe.tokenizer, scratch)
            results = cluster.gather(task, jobs, lambda job: step.advance(job.part.size))
        filled = [(job, result.blocks) for job, result in zip(jobs, results, strict=True) if result.blocks]
        work = [(job, Group(number, blocks)) for number, (job, blocks) in enumerate(filled)]
        repeats = find_repeats([group for _, group in work], scratch, scratch / "exchange", cluster)
        claims = np.sum([result.documents_by_claim for result in results], axis=0).tolist()
        rule = SplitRule.choose(claims, reading.settings)
        return Selection(scratch, rule, repeats, reading.settings.repeated_ids), work


@dataclass(frozen=True)
class _Counter:
    recipe: Recipe
    """Without its list of files, which may be long."""
    selection: Selection | None

    def count_text(self, pairs: WordPairs, settings: EvaluateSettings, work: Sequence[tuple[Job, Group]]) -> Counts:
        """The counts, then the number of documents."""
        totals = np.zeros(len(pairs.keys) + 2, np.int64)
        for job, group in work:
            for documents in self._batches(job, group, settings.split):
                if settings.cooccurrence == "window":
                    totals += np.append(self._in_windows(documents, pairs, settings), len(documents))
                else:
                    bags = Block.of(documents, self.recipe.tokenizer, 0, [])[0].words
                    numbers, rows = pairs.numbers(bags.words.to_pylist()), np.arange(len(documents))
                    counts = pairs.count_in_documents(bags.starts, bags.ids, numbers, rows)
                    totals += np.append(counts, counts[-1])
        return totals

    def _batches(self, job: Job, group: Group, split: str) -> Iterator[list[Document]]:
        """They are cut where `tokenise_part` cuts its blocks."""
        outcomes = self.recipe.inputs.reading.documents(job.part, Findings())
        if job.cutoff:
            outcomes = (outcome for outcome, chosen in in_sample(outcomes, job.cutoff) if chosen)
        batches = (documents for documents, _ in batched(outcomes) if documents)
        if self.selection is None:
            yield from batches
            return
        for documents, selected in zip(batches, self.selection.read(group, carried=False), strict=True):
            wanted = selected.is_kept & (split == "all" or selected.splits == SPLITS.index(split))
            if wanted.any():
                yield list(compress(documents, wanted))

    def _in_windows(self, documents: list[Document], pairs: WordPairs, settings: EvaluateSettings) -> Counts:
        from topictree.pipeline.corpus.text.sequences import Sequences  # spares the client numba

        if unordered := next((document for document in documents if document.counts is not None), None):
            raise InputError(
                f"{unordered.source} holds counts of words, but sliding windows need their order. "
                f"Name running text in evaluate.reference, {_BY_DOCUMENT}"
            )
        tokenizer = self.recipe.tokenizer
        texts = Sequences.of([tokenizer.strip(document.text) for document in documents], tokenizer)
        tokens = pairs.numbers(texts.words.to_pylist())[texts.ids]
        return pairs.count_in_windows(texts.starts, tokens, settings.window_size, settings.window_rule == "gensim")
