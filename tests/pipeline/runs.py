"""Run folders for the tests of the stages after prepare."""

import json

import cloudpickle

from topictree.pipeline.cluster.cluster import InProcess
from topictree.pipeline.cluster.progress import Progress
from topictree.pipeline.run_folder.run import Run
from topictree.pipeline.stages.prepare.prepare import prepare

QUIET = Progress(quiet=True)
QUICK = ["ntsntm.epochs=3", "ntsntm.max_widths=[3, 8]", "ntsntm.embedding_size=8", "treelad.sweeps=4"]


class Pickling(InProcess):
    """As quick as `InProcess`, but tasks, items, results and errors must survive the journey to a worker and back."""

    def _results(self, task, items):
        for index, item in enumerate(items):
            try:
                result = _sent(task)(_sent(item))
            except Exception as error:
                raise _sent(error) from error
            yield index, _sent(result)


def _sent(value):
    return cloudpickle.loads(cloudpickle.dumps(value))


def write_jsonl(file, records):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(json.dumps(record) + "\n" for record in records))
    return str(file)


def prepared_run(folder, cluster, records, *overrides):
    run = Run.open(str(folder), overrides=["corpus.tokenizer=whitespace", *overrides])
    prepare(run, [write_jsonl(folder.with_suffix(".jsonl"), records)], cluster, QUIET)
    return run


def read_json(file):
    return json.loads(file.read_text())


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
