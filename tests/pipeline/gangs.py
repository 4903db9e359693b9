from topictree.pipeline.cluster.gang.gang import Gang


def run_gang(cluster, task, settings, **keywords):
    """Run `task` as every rank of a new group, and return the results in order of rank."""
    with cluster.serving(settings, lambda message: None):
        return Gang(cluster, settings, **keywords).run(task)[0]
