"""`name`, against a server on loopback that answers as it is told to."""

import json
import shutil
import time
from contextlib import contextmanager

import pytest

from tests.commands import command, refusal
from tests.pipeline.planted_run import ids_of, planted_run
from tests.pipeline.runs import contents, read_json
from tests.pipeline.servers import serving
from topictree import TopicTreeError, Tree

KEY, MODEL = "sk-dummy-0123456789", "--model=ntsntm"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return planted_run(tmp_path_factory.mktemp("trained"))


@pytest.fixture
def run(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    return shutil.copytree(trained / "run", tmp_path / "run")


def completion(content):
    message = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": content}}
    return 200, {"Content-Type": "application/json"}, {"id": "1", "object": "chat.completion", "choices": [message]}


def sound(topics):
    answers = [{"id": one["id"], "title": f"<i>Title {one['id']}", "description": "About\nit."} for one in topics]
    return completion(f"Here you are:\n```json\n{json.dumps({'topics': answers})}\n```")


@contextmanager
def language_model(faults=()):
    """The nth request gets the nth fault, if that is not None. Yields the settings, and each request's topics."""
    asked, faults = [], list(faults)

    def answer(request):
        assert (request.path, request.headers["Authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
        asked.append(json.loads(json.loads(request.body)["messages"][1]["content"])["topics"])
        fault = faults.pop(0) if faults else None
        return (fault(asked[-1]) if callable(fault) else fault) or sound(asked[-1])

    with serving(answer) as site:
        yield {"endpoint": f"{site}/v1", "model": "small"}, asked


def flags(settings):
    return [MODEL, *(f"--set=names.{key}={value}" for key, value in settings.items())]


def test_leaves_are_named_first_and_parents_from_their_children(run):
    ids = ids_of(run, "ntsntm")
    Tree.load(run, "ntsntm").rename({ids["n00"]: "Mine"})
    scores = read_json(run / "metrics.json")
    with language_model() as (settings, asked):
        assert "named 13 nodes, with 5 requests" in command("name", run, *flags(settings))
        assert "0 requests sent" in command("name", run, *flags(settings))
    assert list(map(len, asked)) == [3, 3, 3, 3, 1]
    leaf, parent = (next(one for topics in asked for one in topics if one["id"] == ids[name]) for name in ("n01", "n0"))
    assert all("n01_" in text or "n0_" in text for text in leaf["typical_documents"])
    assert not any("n01_" in text for text in leaf.get("outsiders", []))
    assert {one["title"] for one in parent["subtopics"]} == {
        "Mine",
        *(f"<i>Title {ids[one]}" for one in ("n01", "n02")),
    }

    nodes = read_json(run / "ntsntm/tree.json")["nodes"]
    assert [(node["title"], node["description"]) for node in nodes] == [
        (f"<i>Title {n}", "About it.") for n in range(13)
    ]
    assert Tree.load(run, "ntsntm")[ids["n00"]].heading == "Mine"
    assert read_json(run / "metrics.json") == scores
    assert not any(secret.encode() in own for own in contents(run).values() for secret in (KEY, settings["endpoint"]))

    tree = Tree.load(run, "ntsntm")
    tree.merge(ids["n10"], ids["n11"])
    assert {node.id for node in tree if not node.description} == {ids["n10"]}
    tree.undo()
    assert read_json(run / "ntsntm/tree.json")["nodes"] == nodes


def test_nothing_is_sent_without_an_endpoint_or_in_a_dry_run(run):
    before = contents(run)
    assert "nothing was sent" in refusal("name", run, MODEL)
    with language_model() as (settings, asked):
        printed = command("name", run, *flags(settings), "--dry-run")
        assert (asked, contents(run)) == ([], before)
        Tree.load(run, "ntsntm").name(**settings)
    assert json.dumps({"topics": asked[0]}) in printed
    assert "5 requests of about" in printed
    assert "typical_documents" not in command("name", run, MODEL, "--dry-run", "--set=names.documents=0")


def test_rate_limits_and_time_outs_are_retried(run):
    faults = [(429, {"Retry-After-Ms": "10"}, {}), lambda _: time.sleep(2.5), (503, {"Retry-After-Ms": "10"}, b"busy")]
    with language_model(faults) as (settings, asked):
        assert Tree.load(run, "ntsntm").name(**settings, timeout=2).named == 13
    assert len(asked) >= 8


def test_a_server_that_refuses_a_schema_is_asked_without_one(run):
    had_schema = []

    def answer(request):
        body = json.loads(request.body)
        had_schema.append("response_format" in body)
        return (400, {}, {}) if had_schema[-1] else sound(json.loads(body["messages"][1]["content"])["topics"])

    with serving(answer) as site:
        assert Tree.load(run, "ntsntm").name(endpoint=f"{site}/v1", model="small").named == 13
    assert had_schema == [True] + [False] * 5


def test_a_stopped_run_resumes_and_its_error_hides_the_key(run):
    before = contents(run / "ntsntm")
    with language_model([None, None, (500, {}, {"error": KEY}), (401, {}, {"error": KEY})]) as (settings, asked):
        with pytest.raises(TopicTreeError, match="HTTP 500") as raised:
            command("name", run, *flags(settings | {"retries": 0}))
        message = refusal("name", run, *flags(settings))
        assert "Set OPENAI_API_KEY" in message
        assert KEY not in f"{message}{raised.value}"
        assert contents(run / "ntsntm") == before
        assert "3 requests sent and 2 answered before" in command("name", run, *flags(settings))
    assert len(asked) == 7


@pytest.mark.parametrize(
    ("fault", "kept"),
    [
        (completion("I cannot help with that."), 3),
        (completion(None), 3),
        (lambda topics: completion(json.dumps([one | {"title": "...", "description": "y"} for one in topics])), 3),
        (completion('{"topics": [{"id": 999, "title": "x", "description": "y"}, 7]}'), 3),
        ((200, {"Content-Type": "text/html"}, b"<html>"), 3),
        ((200, {"Content-Type": "application/json"}, b"{"), 3),
        (
            lambda topics: completion(
                json.dumps([one | {"title": "Same \ud800", "description": f"It is {KEY}"} for one in topics])
            ),
            2,
        ),
        (lambda topics: completion(json.dumps([one | {"title": "x" * 999, "description": "y"} for one in topics])), 3),
    ],
)
def test_after_a_malformed_answer_nodes_keep_their_generated_titles(run, fault, kept):
    tree = Tree.load(run, "ntsntm")
    before = [node.title for node in tree]
    with language_model([fault]) as (settings, _):
        assert tree.name(**settings).malformed == kept
    assert sum(node.title == title for node, title in zip(tree, before, strict=True)) == kept
    assert not any(KEY.encode() in own for own in contents(run).values())
