"""What every stage does before it writes, and before it sends work to the cluster."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

from topictree.pipeline.claims import claim
from topictree.pipeline.cluster import Cluster
from topictree.pipeline.corpus.reading.inputs import Inputs
from topictree.pipeline.progress import Progress
from topictree.pipeline.run import Run
from topictree.pipeline.storage import Location


def writing(run: Run, progress: Progress, folder: Location | None = None) -> AbstractContextManager[Location]:
    """Be the only writer of the run folder, or of `folder`."""
    return claim(folder or run.folder, run.settings.storage.claim_seconds, progress.note)


@contextmanager
def working(
    run: Run, cluster: Cluster, progress: Progress, inputs: Iterable[Location] = (), folder: Location | None = None
) -> Iterator[None]:
    """`writing`, with the cluster under the run's settings. Its workers must see the folder and the `inputs`."""
    with writing(run, progress, folder) as file, cluster.serving(run.settings.cluster, progress.note):
        # A worker on another host may well have a folder of the same name, but not this file in it.
        cluster.require_visible(folder or run.folder, file)
        for location in inputs:
            cluster.require_visible(location)
        yield


def files_among(inputs: Inputs) -> list[Location]:
    """The side files and one of each source: a worker that sees these is taken to see all."""
    firsts = (source.locate(file) for source in inputs.sources for file in source.files[:1])
    return [*inputs.reading.side_files.values(), *firsts]
