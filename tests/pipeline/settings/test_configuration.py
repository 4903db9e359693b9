import pytest
import yaml

from topictree.errors import InputError
from topictree.pipeline.run_folder.run import Run


@pytest.fixture
def opened(tmp_path):
    def open_run(*overrides, config=None):
        if config is not None:
            (tmp_path / "settings.yaml").write_bytes(config.encode() if isinstance(config, str) else config)
        return Run.open(str(tmp_path / "run"), None if config is None else str(tmp_path / "settings.yaml"), overrides)

    return open_run


def test_each_layer_overrides_the_one_before(opened):
    def in_force(run):
        run.save_settings()
        return run.settings.ntsntm.epochs, run.settings.ntsntm.kl_weight, run.settings.seed

    default_weight = opened().settings.ntsntm.kl_weight
    assert in_force(opened("ntsntm.preset=paper")) == (990, 1, 0)
    assert in_force(opened("ntsntm.epochs=7", "seed=3")) == (7, 1, 3)
    assert in_force(opened("ntsntm.preset=default")) == (7, default_weight, 3)
    assert in_force(opened("ntsntm.kl_weight=2", config="ntsntm: {kl_weight: 5}\nseed: 4")) == (None, 2, 4)
    assert in_force(opened()) == (None, 2, 4)


def test_config_yaml_holds_every_setting_but_no_credential_or_cluster(opened, tmp_path):
    given = [
        "seed=2",
        "storage.options.secret=hunter2",
        "cluster.cache_mb=1",
        "corpus.vocabulary=simplecache::ftp://me:hunter2@h/v",
    ]
    run = opened(*given)
    assert run.settings.storage.options == {"secret": "hunter2"}
    run.save_settings()
    text = (tmp_path / "run/config.yaml").read_text()
    stored = yaml.safe_load(text)
    assert "hunter2" not in text
    assert stored["given"] == ["corpus.vocabulary", "seed"]
    assert stored.keys() == {
        "format",
        "given",
        "seed",
        "corpus",
        "ntsntm",
        "treelad",
        "documents",
        "evaluate",
        "report",
    }
    assert Run.open(str(tmp_path / "other"), str(tmp_path / "run/config.yaml")).user_settings.keys() == set(
        stored["given"]
    )


def test_edits_to_a_copy_of_config_yaml_count(opened, tmp_path):
    opened("seed=2").save_settings()
    text = (tmp_path / "run/config.yaml").read_text()
    assert opened(config=text.replace("epochs: null", "epochs: 50")).user_settings == {"seed": 2, "ntsntm.epochs": 50}
    with pytest.raises(InputError, match=r"Did you mean ntsntm\.epochs"):
        opened(config=text.replace("epochs: null", "epoch: 50"))


@pytest.mark.parametrize("name", ["no", "2020", "007", "a: b", "#", "1.50", "a=b", "2020-01-01", "2020-13-45"])
def test_a_field_name_is_taken_as_typed(opened, name):
    opened(f"corpus.text_field={name}").save_settings()
    assert opened().settings.corpus.text_field == name


def test_numbers_lists_and_null_are_understood(opened):
    settings = opened("ntsntm.learning_rate=1e-3", "ntsntm.max_widths=[4,9]", "ntsntm.patience=null").settings.ntsntm
    assert (settings.learning_rate, settings.max_widths, settings.patience) == (0.001, [4, 9], None)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_settings_file_saved_on_windows_is_read(opened, encoding):
    run = opened(config="corpus:\r\n  text_field: résumé\r\nntsntm:\r\n".encode(encoding))
    assert run.user_settings == {"corpus.text_field": "résumé"}


@pytest.mark.parametrize(
    ("overrides", "config", "message"),
    [
        (["ntsntm.epoch=3"], None, r"'ntsntm.epoch' in --set. Did you mean ntsntm.epochs\?"),
        (["sweeps=3"], None, "Did you mean treelad.sweeps"),
        ([], "corpus: {min_dff: 2}", r"settings.yaml. Did you mean corpus.min_df\?"),
        (["ntsntm.epochs"], None, "ntsntm.epochs=VALUE"),
        (["ntsntm.epochs=0"], None, "ntsntm.epochs cannot be 0"),
        (["ntsntm.epochs=yes"], None, "ntsntm.epochs cannot be"),
        (["ntsntm.preset=papr"], None, "ntsntm.preset cannot be 'papr'.*'paper'"),
        (["ntsntm.concentration=nan"], None, "ntsntm.concentration"),
        (["ntsntm.depth=3", "ntsntm.max_widths=[5]"], None, "ntsntm.depth=3 needs 2"),
        ([], "seed: 1\ncorpus: [", "settings.yaml, line 2"),
        ([], "- seed", "name: value"),
    ],
)
def test_a_wrong_setting_is_explained(opened, overrides, config, message):
    with pytest.raises(InputError, match=message):
        opened(*overrides, config=config)


@pytest.mark.parametrize("config", [None, "seed: 1"])
def test_someone_elses_config_yaml_is_not_overwritten(opened, tmp_path, config):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/config.yaml").write_text("seed: 5")
    with pytest.raises(InputError, match="topictree did not write it"):
        opened(config=config)
