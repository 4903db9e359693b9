"""The default `max_df` in long documents, against chances worked out by hand."""

import pytest

from tests.pipeline.corpora import jsonl, run_prepare, write
from topictree.pipeline.cluster.cluster import InProcess

COMMON = {"single": 1, "double": 2, "triple": 3, "constant": 40}


def speeches(lengths):
    """Each has the common words, and is filled with a word that a tenth of them have."""
    common = "".join(f"{word} " * count for word, count in COMMON.items())
    return [
        {"id": f"s{n}", "split": "train", "text": f"{common}own{n} " + f"group{n % 10} " * (length - 47)}
        for n, length in enumerate(lengths)
    ]


@pytest.fixture
def common_words(tmp_path):
    def kept(records, **chosen):
        file = write(tmp_path / "a.jsonl", jsonl(records))
        return set(run_prepare(InProcess(), tmp_path / "run", file, **chosen).words) & COMMON.keys()

    return kept


@pytest.mark.parametrize(
    ("lengths", "kept"),
    [
        ([1000] * 120, {"single", "double"}),  # a quarter of the tokens holds them with a chance of .25, .44, .58 and 1
        ([625] * 120, {"single"}),  # two fifths: .4, .64
        ([250] * 120, set()),
        ([50] * 100 + [5000] * 20, set()),
        ([50] * 70 + [1000] * 50, {"single", "double"}),
    ],
)
def test_the_default_drops_only_what_most_passages_hold(common_words, lengths, kept):
    assert common_words(speeches(lengths)) == kept


def test_a_given_limit_counts_whole_documents(common_words):
    assert common_words(speeches([1000] * 120), max_df=0.5) == set()


def test_held_out_documents_have_no_say(common_words):
    held_out = [{"id": f"t{n}", "split": "test", "text": "double " * 400} for n in range(400)]
    assert common_words(speeches([1000] * 120) + held_out) == {"single", "double"}


def test_workers_and_blocks_change_nothing(tmp_path, prepared):
    file = write(tmp_path / "a.jsonl", jsonl(speeches(range(600, 1200, 5))))
    assert prepared(file, part_bytes=100_000).content == run_prepare(InProcess(), tmp_path / "one", file).content
