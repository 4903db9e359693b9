"""A sentence for each figure in metrics.json: how it was worked out, and on which documents."""

from typing import Any


def describe_reference(reference: dict[str, Any]) -> str:
    corpus = " and ".join(reference["corpus"] or ["the run's corpus"])
    split = "" if reference["split"] == "all" else f"{reference['split']} "
    documents = f"{reference['documents']:,} {split}documents of {corpus}"
    if reference["cooccurrence"] == "document":
        return f"by document in {documents}"
    return f"in sliding windows of {reference['window_size']} tokens ({reference['window_rule']} rule) over {documents}"


def word_conventions(reference: dict[str, Any]) -> dict[str, str]:
    top = f"top {', '.join(map(str, reference['top_words']))} words"
    counted = f"{top}, counted {describe_reference(reference)}"
    smoothed = f"{reference['smoothing']:g} is added to each joint probability"
    return {
        "npmi": f"NPMI of a topic's {counted}; a pair never seen together scores 0.",
        "npmi_smoothed": f"NPMI of a topic's {counted}; {smoothed}.",
        "clnpmi": f"NPMI between a parent's and its child's unshared {counted}; {smoothed}.",
        "clnpmi_as_published": (
            f"NPMI between a parent's and its child's unshared {counted}; {smoothed}, "
            "and the count of pairs is not reset between lengths, as in the nTSNTM authors' code."
        ),
        "topic_uniqueness": f"One over the number of topics that list a word, for the {top}; no corpus is used.",
        "overlap_rate": f"The share of its {top} that a child has in common with its parent; no corpus is used.",
    }


def model_conventions(entry: dict[str, Any]) -> dict[str, str]:
    completion, labels = entry["completion"], entry.get("labels")
    affinity = "over the edges whose level has several parents, if any has; no corpus is used."
    conventions = {
        "perplexity": (
            f"By document completion on {completion['documents']:,} {completion['split'] or 'held-out'} documents of "
            "the run's corpus: a random half of each one's known tokens predicts the other half."
        ),
        "specialization": "Cosine distance of a topic's word distribution from that of all the run's documents.",
        "affinity_to_children": f"Cosine of a child's word distribution with its parent's, {affinity}",
        "affinity_to_others": f"Cosine of a child's word distribution with those of its parent's peers, {affinity}",
    }
    if labels:
        conventions["labels"] = (
            f"Predicted labels against the given ones, on {labels['documents']:,} {labels['split']} documents of the "
            "run's corpus. Labels that the model lacks, and those of documents with no known word, count as missed."
        )
    return conventions
