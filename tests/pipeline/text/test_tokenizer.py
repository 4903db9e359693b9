import pickle
import unicodedata
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.pipeline.corpora import seeded
from topictree import InputError
from topictree.pipeline.settings.corpus import CorpusSettings
from topictree.pipeline.text.sequences import Sequences
from topictree.pipeline.text.tokenizer import Tokenizer
from topictree.pipeline.text.words import split_words

AWKWARD = "aAbB1 _-.<=\n\t\0\x1c\xa0\xad\u0301\u0307\u0338\u200b\u200dİıΣσςßéÅǰﬁ™²ＡकिंЖж東京はカｶﾞー한😀"
texts = st.text(AWKWARD, max_size=40) | st.text(max_size=40) | st.text("ab ", max_size=200) | st.text("aB", max_size=70)


def tokenizer(**chosen) -> Tokenizer:
    return Tokenizer.of(CorpusSettings(**chosen))


def in_bulk(documents, own) -> list[list[str]]:
    sequences = Sequences.of(documents, own)
    words = sequences.words.to_pylist()
    return [[words[i] for i in ids] for ids in np.split(sequences.ids, sequences.starts[1:-1])] if documents else []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Hello, WORLD! snake_case x 1987 3D covid-19", ["hello", "world", "snake", "case", "3d", "covid"]),
        ("Cafe\u0301 CAFÉ café", ["café"] * 3),
        ("Привет, МИР", ["привет", "мир"]),
        ("हिन्दी भाषा। किताब", ["हिन्दी", "भाषा", "किताब"]),
        ("İstanbul istanbul ΟΔΟΣ οδος", ["istanbul", "istanbul", "οδος", "οδος"]),
        ("机器学习，好", ["机器", "器学", "学习", "好"]),
        ("iPhoneを買う コーヒー", ["iphone", "を買", "買う", "コー", "ーヒ", "ヒー"]),
        ("한국어 문서", ["한국어", "문서"]),
        ("ﬁnal ＡＢＣ Apple™ hy\xadphen don’t", ["final", "abc", "apple", "hyphen", "don"]),
        (f"{'a' * 64} {'b' * 65}", ["a" * 64]),
    ],
)
def test_words_of_many_scripts(text, words):
    assert split_words(text) == words
    assert in_bulk([text], Tokenizer()) == [words]


@pytest.mark.parametrize(
    "chosen",
    [
        {"extra_stop_words": ["ab"]},
        {"tokenizer": "whitespace", "extra_stop_words": ["ab"]},
        {"stemmer": "english"},
        {"tokenizer": "builtins:str.split"},
    ],
    ids=str,
)
@seeded
@given(documents=st.lists(texts, max_size=12))
def test_compiled_path_equals_the_plain_rules(chosen, documents):
    own = tokenizer(**chosen)
    assert in_bulk(documents, own) == [own.tokens(text) for text in documents]


@seeded
@given(st.lists(texts, max_size=10))
def test_composed_and_decomposed_text_give_the_same_words(pieces):
    text = "".join(pieces)
    assert split_words(unicodedata.normalize("NFD", text)) == split_words(unicodedata.normalize("NFC", text))


@seeded
@given(st.lists(st.lists(st.sampled_from("abcdefgh"), max_size=30), min_size=1), st.permutations("abcdexyz"))
def test_bags_under_a_vocabulary_equal_plain_counting(documents, vocabulary):
    bags = Sequences.of([" ".join(words) for words in documents], Tokenizer("whitespace")).bags()
    known, unknown = bags.under(pa.array(vocabulary))
    counted = [Counter(vocabulary.index(word) for word in words if word in vocabulary) for words in documents]
    assert known.id_lists().to_pylist() == [sorted(counts) for counts in counted]
    assert known.count_lists().to_pylist() == [[counts[word] for word in sorted(counts)] for counts in counted]
    assert unknown.tolist() == [sum(word in "fgh" for word in words) for words in documents]


@pytest.mark.parametrize("letter", ["z", "ж"])
def test_many_distinct_pieces_of_every_length_stay_apart(letter):
    words = [f"{'q' * padding}{number}{letter}" for padding in (0, 5, 12, 30) for number in range(12_000)]
    documents = [" ".join(words[start::7]) for start in range(7)] * 2
    assert in_bulk(documents, Tokenizer()) == [text.split() for text in documents]
    known, _ = Sequences.of(documents, Tokenizer()).bags().under(pa.array(words))
    assert known.id_lists().to_pylist() == [list(range(start, len(words), 7)) for start in range(7)] * 2


def test_stop_words_by_language_and_by_list():
    text = "The computer und le Système für bill"
    assert tokenizer().tokens(text) == ["computer", "und", "le", "système", "für", "bill"]
    assert tokenizer(stop_words="de, french").tokens(text) == ["the", "computer", "système", "bill"]
    assert tokenizer(stop_words="none", extra_stop_words=["SYSTÈME"]).tokens("the système") == ["the"]
    with pytest.raises(InputError, match=r"corpus\.stop_words has no list for 'klingon'"):
        tokenizer(stop_words="klingon")


def test_whitespace_tokenizer_changes_nothing():
    assert tokenizer(tokenizer="whitespace").tokens("The a 1 U.S.\xa0é") == ["The", "a", "1", "U.S.", "é"]


def test_stemming_follows_stop_words():
    assert tokenizer(stemmer="english").tokens("Running runs because ponies") == ["run", "run", "poni"]
    with pytest.raises(InputError, match=r"corpus\.stemmer cannot be 'elvish'"):
        tokenizer(stemmer="elvish").require_packages()


@pytest.mark.parametrize(
    ("path", "problem"),
    [("no_such_module:split", "cannot be imported"), ("builtins:int", "raised"), ("builtins:str", "list of strings")],
)
def test_faulty_user_tokenizer_is_explained(path, problem):
    with pytest.raises(InputError, match=problem):
        tokenizer(tokenizer=path).tokens("some text")


def test_tokenizer_survives_storage_and_travel():
    own = tokenizer(stemmer="english", strip_patterns=[r"^>.*"])
    text = "> quoted\nthe ponies"
    assert own.tokens(own.strip(text)) == ["poni"]
    assert Tokenizer.from_stored(own.to_stored()) == pickle.loads(pickle.dumps(own)) == own
    with pytest.raises(InputError, match="Upgrade"):
        Tokenizer.from_stored(own.to_stored() | {"format": 3})
