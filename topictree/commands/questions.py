"""The commands that ask a trained tree about its documents."""

from dataclasses import dataclass
from typing import Annotated

import typer

from topictree.commands.shared import Flags, NodeOption, OneModel, Overwrite, RunFolder, show_progress, with_flags
from topictree.models.core.text import counted, printable

_ROWS_IN_EXCEL = 2**20 - 1


@dataclass(frozen=True)
class _Written:
    path: str
    rows: int | None
    """None for a picture."""

    def as_text(self) -> str:
        is_long = self.path.lower().endswith(".csv") and (self.rows or 0) > _ROWS_IN_EXCEL
        what = "a picture" if self.rows is None else counted(self.rows, "row")
        return printable(f"Wrote {what} to {self.path}.{' Excel opens only the first million or so.' * is_long}")


@with_flags
def documents(
    flags: Flags,
    folder: RunFolder,
    out: Annotated[str, typer.Option("--out", metavar="FILE", help="It ends in .csv or .parquet.")],
    model: OneModel = None,
    node: NodeOption = None,
    like: Annotated[str | None, typer.Option(metavar="ID", help="The 100 documents nearest to this one.")] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="At most this many rows.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a row for each document, with its categories. Those of one branch come most typical first."""
    from topictree.pipeline.placing.table import require_table_file, write_tables
    from topictree.pipeline.run_folder.model import StoredModel
    from topictree.pipeline.stages.documents.documents import Query, document_tables

    run = flags.open_to_read(folder)
    stored, file = StoredModel.choose(run.folder, model), run.locate(out)
    require_table_file(file, overwrite)
    with flags.cluster_for(stored) as cluster:
        rows = write_tables(document_tables(run, stored, Query(node, like, limit), cluster, show_progress()), file)
    flags.print(_Written(str(file), rows))


@with_flags
def trends(
    flags: Flags,
    folder: RunFolder,
    by: Annotated[str, typer.Option("--by", metavar="FIELD", help="A kept field of dates, numbers or categories.")],
    out: Annotated[
        str, typer.Option("--out", metavar="FILE", help="A table, .csv or .parquet, or a plot, .svg, .png or .pdf.")
    ],
    every: Annotated[
        str | None, typer.Option(metavar="WIDTH", help="day, week, month, quarter, year, or a number such as 10.")
    ] = None,
    model: OneModel = None,
    node: NodeOption = None,
    overwrite: Overwrite = False,
) -> None:
    """Write each node's documents and share in each period or group, with 95% intervals."""
    from topictree.pipeline.run_folder.model import StoredModel
    from topictree.pipeline.run_folder.pictures import is_picture
    from topictree.pipeline.stages.trends.trends import trends

    run = flags.open_to_read(folder)
    stored, file = StoredModel.choose(run.folder, model), run.locate(out)
    with flags.cluster_for(stored) as cluster:
        table = trends(run, stored, by, every, node, file, overwrite, cluster, show_progress())
    flags.print(_Written(str(file), None if is_picture(file) else len(table)))
