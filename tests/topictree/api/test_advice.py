import re

import pytest

from tests.topictree.api.conftest import texts_and_labels
from topictree import NTSNTM, InputError, Tree, TreeLAD


def test_errors_advise_keywords_instead_of_flags(neural, labelled, tmp_path):
    texts, labels = texts_and_labels(30)
    both, placed = tmp_path / "both", tmp_path / "placed"
    labelled.save(both, documents=False)
    neural.save(tmp_path / "neural", documents=False)
    (tmp_path / "neural" / "ntsntm").rename(both / "ntsntm")
    labelled.infer(texts[:1], placed)
    slips = {
        "fit(X, y) or fit(label_field=...)": lambda: TreeLAD().fit(texts),
        "Leave out `init_from`": lambda: TreeLAD().fit(texts, labels, init_from=both),
        "or run `NTSNTM(out=": lambda: NTSNTM.load(tmp_path / "absent"),
        ").fit(...)` first": lambda: Tree.load(tmp_path / "absent"),
        "Add model='ntsntm' or model='treelad'": lambda: Tree.load(both),
        "Add overwrite=True": lambda: labelled.infer(texts[:2], placed),
        "another folder for `out`": lambda: TreeLAD.load(both).infer(texts, both),
        "Did you mean fit(min_df=...)?": lambda: NTSNTM(min_df=2).fit(texts),
        "Did you mean TreeLAD(sweeps=...)?": lambda: TreeLAD().fit(texts, labels, sweeps=2),
    }
    for advice, slip in slips.items():
        with pytest.raises(InputError, match=re.escape(advice)) as raised:
            slip()
        assert not re.search(r" --\w|`topictree ", str(raised.value))
