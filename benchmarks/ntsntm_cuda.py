"""Check nTSNTM on a GPU, as a one-rank NCCL gang: agreement with the CPU, host waits in a step, and throughput.

It needs no data. `--allow-cpu` runs the same steps without a GPU, which checks this script and nothing else.
"""

import argparse
import statistics
import sys
from functools import partial

import numpy as np
import torch
from scipy.sparse import csr_array

from topictree.models.core.association import Association
from topictree.models.core.documents import Documents
from topictree.models.core.rank import Alone, Rank
from topictree.models.ntsntm.objective import Noise
from topictree.models.ntsntm.reshaping import with_middle_levels
from topictree.models.ntsntm.settings import NTSNTMSettings
from topictree.models.ntsntm.sparse import Batch
from topictree.models.ntsntm.start import random_network
from topictree.models.ntsntm.step import Learner
from topictree.models.ntsntm.training import fit
from topictree.pipeline.cluster.cluster import Cluster
from topictree.pipeline.cluster.gang.gang import Gang
from topictree.pipeline.cluster.gang.member import Member
from topictree.pipeline.settings.sections import ClusterSettings

WORDS, TOKENS, TOPICS, BLOCK = 10_000, 120, 60, 20_000
TOLERANCE, GOAL_SECONDS = 1e-3, 2.0


def synthetic(documents: int, seed: int) -> Documents:
    """As long as RCV1's stories. Each document follows Zipf's law in its own topic's order of words."""
    rng = np.random.default_rng(seed)
    ranks = (WORDS ** rng.random((documents, TOKENS))).astype(int)
    words = (ranks + rng.integers(TOPICS, size=(documents, 1)) * (WORDS // TOPICS)) % WORDS
    entries = (np.ones(words.size), words.ravel(), np.arange(documents + 1) * TOKENS)
    return Documents.from_matrix(csr_array(entries, shape=(documents, WORDS)))


def gradient_error(preset: str, member: Member) -> float:
    """Relative to the CPU's, on the same batch and noise. Raises if a step makes the host wait for the GPU."""
    settings, generator = NTSNTMSettings(preset=preset), torch.Generator().manual_seed(0)
    documents, device = synthetic(1024, seed=0), torch.device(member.device)
    network = random_network(WORDS, settings, generator)
    if settings.links == "clustered":
        network = with_middle_levels(network, [np.arange(network.widths[-1]) % 10])
    batch, association = Batch.of(documents, WORDS), Association.count(documents, WORDS, Alone())
    noise = Noise.draw(network, batch, settings, generator)
    expected, _ = Learner(network.to("cpu"), settings, Alone(), 1e5, association).gradient(batch, noise, 1.0)

    learner = Learner(network.to(device), settings, member.group, 1e5, association.to(device))
    batch, noise = (
        batch.to(device),
        Noise(*(part if part is None else part.to(device) for part in vars(noise).values())),
    )
    found, _ = learner.gradient(batch, noise, 1.0)
    learner.step(batch, noise)  # the first sets Adam up
    if device.type == "cuda":
        torch.cuda.set_sync_debug_mode("error")
    for _ in range(10):
        learner.step(batch, noise)
    if device.type == "cuda":
        torch.cuda.set_sync_debug_mode("default")
    found, expected = (torch.cat([part.ravel().cpu() for part in parts.values()]) for parts in (found, expected))
    return float((found - expected).norm() / expected.norm())


def check(documents: int, member: Member) -> tuple[dict[str, float], float]:
    errors = {preset: gradient_error(preset, member) for preset in ("default", "paper")}
    blocks = [synthetic(min(BLOCK, documents - start), seed=start) for start in range(0, documents, BLOCK)]
    _, history = fit(Rank(blocks, group=member.group, device=member.device), WORDS, NTSNTMSettings(epochs=5), seed=0)
    return errors, statistics.median(epoch["seconds"] for epoch in history)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=800_000)
    parser.add_argument("--allow-cpu", action="store_true")
    arguments = parser.parse_args()
    if not torch.cuda.is_available() and not arguments.allow_cpu:
        sys.exit("torch sees no GPU. Install its CUDA build on a machine that has one.")
    with Cluster(workers=1) as cluster:
        [(errors, seconds)], _ = Gang(cluster, ClusterSettings(), uses_gpu=True).run(
            partial(check, arguments.documents)
        )
    print(torch.cuda.get_device_name() if torch.cuda.is_available() else "No GPU: these figures are the CPU's own.")
    for preset, error in errors.items():
        print(f"{preset} preset: the gradient is {error:.1e} from the CPU's (limit {TOLERANCE})")
    print(f"An epoch of {arguments.documents:,} documents: {seconds:.2f} s (goal for 800,000: {GOAL_SECONDS} s)")
    sys.exit(not all(error < TOLERANCE for error in errors.values()))


if __name__ == "__main__":
    main()
