from topictree.pipeline.demo import documents_of

PROSE = "Solves the system of linear equations by a method that is described here in more than fifteen words"


def test_docstrings_are_parsed_not_imported_and_labelled_by_subpackage(tmp_path):
    functions = "".join(f'def f{number}():\n    """{PROSE} {number}"""\n' for number in range(30))
    files = {
        "__init__.py": f'"""{PROSE}\n\nExamples\n--------\n>>> solve(1)\n2\n\nSee :func:`other`."""\nraise SystemExit',
        "linalg/solvers.py": functions + 'def short():\n    """Too short."""',
        "linalg/tests/test_solvers.py": f'"""{PROSE} in a test"""',
        "tiny/one.py": f'class A:\n    def method(self):\n        """{PROSE} in a method"""',
        "newer.py": "this is not Python",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert {document["text"]: document["labels"] for document in documents_of("lib", tmp_path)} == {
        f"{PROSE} See `other`.": ["lib"],
        f"{PROSE} in a method": ["lib"],
        **{f"{PROSE} {number}": ["lib", "lib.linalg"] for number in range(30)},
    }
