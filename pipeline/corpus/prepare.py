"""The prepare stage. Workers make four passes and exchange rows through the run folder; the client sees only totals.

1. Read and tokenise each part of the input into blocks, which a stopped run finds again.
2. Find repeated ids.
3. Count the training documents' words and labels, and choose among them.
4. Number the words, and shuffle the documents into shards.
"""

import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from topictree.errors import InputError
from topictree.pipeline.cluster import Cluster
from topictree.pipeline.corpus.checks import require_usable
from topictree.pipeline.corpus.counting import Counts, count_training
from topictree.pipeline.corpus.exchange import Exchange
from topictree.pipeline.corpus.groups import Group, group_blocks
from topictree.pipeline.corpus.kept import KeptTypes
from topictree.pipeline.corpus.provenance import Provenance, current_summary
from topictree.pipeline.corpus.reading.parts import PART_BYTES
from topictree.pipeline.corpus.recipe import Recipe
from topictree.pipeline.corpus.rejections import write_rejections
from topictree.pipeline.corpus.repeats import find_repeats
from topictree.pipeline.corpus.selection import Selection
from topictree.pipeline.corpus.shards import Shuffle, count_shards, shard_name
from topictree.pipeline.corpus.splits import SplitRule
from topictree.pipeline.corpus.stored import SPLITS, Manifest, Shard, StoredFile
from topictree.pipeline.corpus.summary import PrepareSummary, counted
from topictree.pipeline.corpus.text.language import stop_word_notes
from topictree.pipeline.corpus.tokenising import PartResult, tokenise_sources
from topictree.pipeline.corpus.vocabulary import Limits
from topictree.pipeline.progress import Progress
from topictree.pipeline.run import Run, fingerprint
from topictree.pipeline.staging import MANIFEST, Staging
from topictree.pipeline.storage import parquet_bytes
from topictree.pipeline.writing import files_among, working, writing

__all__ = ["PrepareSummary", "prepare"]


def prepare(
    run: Run, sources: Sequence[str], cluster: Cluster, progress: Progress, part_bytes: int = PART_BYTES
) -> PrepareSummary:
    """`part_bytes` is the size of a unit of reading work, and has no effect on the result."""
    recipe = Recipe.of(run, sources)
    with writing(run, progress):
        staging = run.staging("corpus")
        if summary := current_summary(staging.result, recipe):
            summary = replace(summary, skipped=True)
        else:
            with working(run, cluster, progress, files_among(recipe.inputs)):
                summary = _Build(recipe, staging, cluster, progress).run(part_bytes)
            staging.publish()
        run.save_settings()
    return summary


class _Build:
    def __init__(self, recipe: Recipe, staging: Staging, cluster: Cluster, progress: Progress) -> None:
        self._recipe, self._settings = recipe, recipe.inputs.reading.settings
        self._cluster, self._progress = cluster, progress
        self._draft, self._blocks = staging.draft, staging.scratch / "blocks"
        self._all_exchanges = staging.scratch / "exchange"
        self._exchanges = self._all_exchanges / uuid.uuid4().hex  # a stopped run's tasks may still write theirs
        self._files: dict[str, StoredFile] = {}
        self._notes: list[str] = []

    def run(self, part_bytes: int) -> PrepareSummary:
        self._draft.remove()
        self._all_exchanges.remove()
        (self._exchanges / "started").write_bytes(b"")  # a run folder that cannot be written fails before any work
        read = self._tokenise(part_bytes)
        require_usable(read, self._settings)
        groups = group_blocks(read.blocks, len(self._cluster.worker_addresses()))
        selection = self._select(read, groups)
        words, labels = self._count(read, groups, selection)
        shards, totals = self._shuffle(read, groups, selection)

        documents, split_sizes = totals["rows"], {split: totals[split] for split in SPLITS}
        read_documents = sum(read.documents_by_claim)
        summary = PrepareSummary(
            records=read_documents + read.rejected + read.findings.filtered + read.outside_sample,
            documents=documents,
            empty=documents - sum(split_sizes.values()),
            rejected=read.rejected + read_documents - documents,
            filtered=read.findings.filtered,
            outside_sample=read.outside_sample,
            repeated_ids=selection.repeats.count,
            split_sizes=split_sizes,
            tokens=totals["tokens"],
            unknown_tokens=totals["unknown_tokens"],
            vocabulary_size=words,
            label_count=labels,
            shards=len(shards),
            formats=read.findings.formats,
            notes=read.findings.notes() + self._notes,
        )
        self._describe(shards, summary)
        return replace(summary, resumed_parts=read.reused)

    def _tokenise(self, part_bytes: int) -> PartResult:
        read, self._notes = tokenise_sources(self._recipe, self._blocks, self._cluster, self._progress, part_bytes)
        if first := read.first_rejection:
            self._notes.append(first.first_of(read.rejected, "corpus/rejected.parquet"))
        return read

    def _select(self, read: PartResult, groups: list[Group]) -> Selection:
        repeats, policy = (
            find_repeats(groups, self._blocks, self._exchanges, self._cluster),
            self._settings.repeated_ids,
        )
        if repeats.count:
            found = f"Found {counted(repeats.count, 'repeated id')}, such as {repeats.example}."
            if policy == "fail":
                raise InputError(f"{found} Make the ids unique, or set corpus.repeated_ids to all, first or last.")
            kept = "all such documents" if policy == "all" else f"the {policy} of each"
            self._notes.append(f"{found} Kept {kept}; corpus.repeated_ids decides.")
        rule = SplitRule.choose(read.documents_by_claim, self._settings)
        if rule.follows_names:
            self._notes.append("The names of files or folders gave the splits. corpus.split_field=null ignores them.")
        return Selection(self._blocks, rule, repeats, policy)

    def _count(self, read: PartResult, groups: list[Group], selection: Selection) -> tuple[int, int]:
        """Writes the vocabulary and the labels, and returns their sizes."""
        with self._progress.step("Counting", "documents", sum(group.documents for group in groups)) as step:
            training, word_counts, label_counts = count_training(
                groups, selection, self._exchanges, self._cluster, step
            )
            labels, words = self._choose_labels(label_counts, read), self._choose_words(word_counts, training)
        for name, table in (("vocabulary.parquet", words), ("labels.parquet", labels)):
            table = table.set_column(0, table.column_names[0], table.column(0).cast(pa.string())).combine_chunks()
            self._files[name] = StoredFile.write(self._draft / name, parquet_bytes(table))
        return len(words), len(labels)

    def _choose_words(self, counts: Counts, training: int) -> pa.Table:
        if self._recipe.given_words is not None:
            words = counts.look_up(pa.array(self._recipe.given_words, pa.large_string()), self._cluster)
            unused = int((words["document_count"].to_numpy() == 0).sum())
            if training and unused == len(words):
                raise InputError(
                    "No word of corpus.vocabulary occurs in a training document. Check the file; "
                    "if the text is already tokens, set corpus.tokenizer=whitespace."
                )
            if training and unused:
                self._notes.append(f"No training document has {unused:,} of the words in corpus.vocabulary.")
            return words
        if not training:
            raise InputError(
                "No document is in the train split, so there is no vocabulary. "
                "Add training documents, or set corpus.split_field=null to split them by id."
            )
        for limits in Limits.for_words(self._settings, training):
            if len(words := counts.choose(limits, self._cluster)):
                self._notes += stop_word_notes(words, self._settings)
                return words
        most = training if limits.max_df is None else limits.max_df
        raise InputError(
            f"The vocabulary is empty: no word is in at least {limits.min_df:,} and at most "
            f"{most:,} of the {counted(training, 'training document')}. "
            "Check corpus.min_df, corpus.max_df, corpus.stop_words and corpus.text_field."
        )

    def _choose_labels(self, counts: Counts, read: PartResult) -> pa.Table:
        most = self._settings.max_labels
        labels = counts.choose(Limits(self._settings.min_label_count, size=most + 1), self._cluster)
        if len(labels) > most:
            raise InputError(
                f"The documents have more than {most:,} distinct labels. Check corpus.label_field and "
                "corpus.label_delimiters, or raise corpus.min_label_count or corpus.max_labels."
            )
        if self._settings.label_file and not any(block.distinct_labels for block in read.blocks):
            self._notes.append("No document's id is in corpus.label_file. Its lines must be `label id`, in that order.")
        if len(labels) == 1 and read.findings.formats.keys() == {"text"} and not self._settings.label_file:
            labels = labels.slice(0, 0)  # the one folder that holds everything
        return labels.select(["word", "document_count"]).rename_columns(["label", "document_count"])

    def _shuffle(self, read: PartResult, groups: list[Group], selection: Selection) -> tuple[list[Shard], Counter[str]]:
        kept = KeptTypes.unify((block.kept_types for block in read.blocks), self._settings.all_kept_columns)
        largest_count = max(block.largest_count for block in read.blocks)
        exchange = Exchange(self._exchanges / "rows", len(groups), count_shards(read.blocks))
        shuffle = Shuffle(selection, exchange, largest_count, kept, self._draft)
        documents = sum(group.documents for group in groups)
        with self._progress.step("Writing shards", "documents", documents) as step:
            dropped = self._cluster.gather(shuffle.scatter, groups, lambda group: step.advance(group.documents / 2))
            exchange.deliver(self._cluster)
            assembled = self._cluster.gather(
                shuffle.assemble,
                range(exchange.partitions),
                lambda _: step.advance(documents / 2 / exchange.partitions),
            )
        pieces = [self._blocks / name for name in read.rejection_files]
        pieces += [file for files in dropped for file in files]
        write = partial(write_rejections, self._draft / "rejected.parquet")
        self._files["rejected.parquet"] = self._cluster.call(write, pieces) if pieces else write([])

        shards = []
        for number, (stored, totals) in enumerate(assembled):
            if stored:
                shards.append(Shard(name=shard_name(number), rows=totals["rows"], sha256=stored.sha256))
                self._files[f"shards/{shard_name(number)}"] = stored
        return shards, sum((totals for _, totals in assembled), Counter())

    def _describe(self, shards: list[Shard], summary: PrepareSummary) -> None:
        manifest = Manifest(
            fingerprint=fingerprint(
                {name: file.sha256 for name, file in self._files.items() if "rejected" not in name}
            ),
            shards=shards,
            split_sizes=summary.split_sizes,
            vocabulary_size=summary.vocabulary_size,
            label_count=summary.label_count,
            kept_fields=self._settings.all_kept_columns,
            tokenizer=self._recipe.tokenizer.to_stored(),
        )
        content = f"{manifest.model_dump_json(indent=1)}\n".encode()
        Provenance(
            sources=[str(source.location) for source in self._recipe.inputs.sources],
            inputs_fingerprint=self._recipe.fingerprint,
            files=self._files | {MANIFEST: StoredFile.of(content)},
            summary=summary,
        ).write(self._draft)
        (self._draft / MANIFEST).write_bytes(content)
