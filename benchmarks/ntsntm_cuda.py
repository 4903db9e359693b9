"""Check nTSNTM on one GPU, and then on all through NCCL: agreement with the CPU, host waits, and throughput.

It needs no data. `--allow-cpu` runs the same steps without a GPU, which checks this script and nothing else.
"""

import argparse
import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from scipy.sparse import csr_array

from topictree.models.core.association import Association
from topictree.models.core.documents import Documents
from topictree.models.core.rank import Alone, Rank
from topictree.models.ntsntm.halves import Halves, adagrad, gradient_of
from topictree.models.ntsntm.network.network import Network
from topictree.models.ntsntm.network.objective import Noise
from topictree.models.ntsntm.network.reshaping import with_middle_levels
from topictree.models.ntsntm.network.sparse import Batch
from topictree.models.ntsntm.network.start import random_network
from topictree.models.ntsntm.network.step import Learner
from topictree.models.ntsntm.settings import NTSNTMSettings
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


def first_network(settings: NTSNTMSettings) -> Network:
    """With the shape that most of the preset's steps have."""
    network = random_network(WORDS, settings, torch.Generator().manual_seed(0))
    return (
        with_middle_levels(network, [np.arange(network.widths[-1]) % 10]) if settings.links == "clustered" else network
    )


def default_step(device: str) -> Callable[[], torch.Tensor]:
    """It starts from the same batch and vectors on any device, and returns its gradient."""
    documents, idf = synthetic(1024, seed=0), np.ones(WORDS, np.float32)
    halves = Halves.deal(documents, np.arange(len(documents)), idf, np.random.default_rng(0), device)
    vectors = torch.randn(WORDS, 128, generator=torch.Generator().manual_seed(0)).to(device)
    squares = vectors.new_zeros(WORDS)

    def step() -> torch.Tensor:
        gradient = gradient_of(vectors, halves, 8, 0.3, None)[1]
        adagrad(vectors, squares, halves.words, gradient.clone(), 0.01)
        return gradient

    return step


def default_error(member: Member) -> float:
    """As `gradient_error` is for a network."""
    step, expected = default_step(member.device), default_step("cpu")()
    with no_waiting(torch.device(member.device)):
        found = step()
    return float((found.cpu() - expected).norm() / expected.norm())


@contextmanager
def no_waiting(device: torch.device) -> Iterator[None]:
    if device.type == "cuda":
        torch.cuda.set_sync_debug_mode("error")
    yield
    if device.type == "cuda":
        torch.cuda.set_sync_debug_mode("default")


def gradient_error(preset: str, member: Member) -> float:
    """Relative to the CPU's, on the same batch and noise. Raises if a step makes the host wait for the GPU."""
    settings, generator = NTSNTMSettings(preset=preset), torch.Generator().manual_seed(0)
    documents, device = synthetic(1024, seed=0), torch.device(member.device)
    network = first_network(settings)
    batch, association = Batch.of(documents, WORDS), Association.count(documents, WORDS, Alone())
    noise = Noise.draw(network, batch, settings, generator)
    expected, _ = Learner(network.to("cpu"), settings, Alone(), 1e5, association).gradient(batch, noise, 1.0)

    # Every rank has the same batch, so their sum is the same gradient if the loss is shared among more tokens.
    learner = Learner(network.to(device), settings, member.group, 1e5 * member.group.size, association.to(device))
    batch, noise = (
        batch.to(device),
        Noise(*(part if part is None else part.to(device) for part in vars(noise).values())),
    )
    found, _ = learner.gradient(batch, noise, 1.0)
    learner.step(batch, noise)  # the first sets Adam up
    with no_waiting(device):
        for _ in range(10):
            learner.step(batch, noise)
    names = [name for name in expected if found[name].shape == expected[name].shape]  # CPUs divide the words
    found, expected = (torch.cat([parts[name].ravel().cpu() for name in names]) for parts in (found, expected))
    return float((found - expected).norm() / expected.norm())


def check(documents: int, member: Member) -> tuple[dict[str, float], float]:
    errors = {"default": default_error(member)} | {own: gradient_error(own, member) for own in ("coherent", "paper")}
    ends = [documents * rank // member.group.size for rank in (member.group.rank, member.group.rank + 1)]
    spans = [np.arange(start, min(start + BLOCK, ends[1])) for start in range(*ends, BLOCK)]
    blocks = [replace(synthetic(len(span), seed=span[0]), positions=span) for span in spans]
    _, history = fit(Rank(blocks, group=member.group, device=member.device), WORDS, NTSNTMSettings(epochs=5), seed=0)
    return errors, statistics.median(epoch["seconds"] for epoch in history)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=800_000)
    parser.add_argument("--allow-cpu", action="store_true")
    arguments, is_right = parser.parse_args(), True
    if not torch.cuda.is_available() and not arguments.allow_cpu:
        sys.exit("torch sees no GPU. Install its CUDA build on a machine that has one.")
    for workers in sorted({1, torch.cuda.device_count() or 2}):
        with Cluster(workers=workers) as cluster:
            results, gang = Gang(cluster, ClusterSettings(), uses_gpu=True).run(partial(check, arguments.documents))
        print(f"{gang.ranks} × {gang.device}:")
        for preset in results[0][0]:
            error = max(errors[preset] for errors, _ in results)
            print(f"  {preset}: the gradient is {error:.1e} from the CPU's (limit {TOLERANCE})")
            is_right &= error < TOLERANCE
        print(
            f"  an epoch of {arguments.documents:,} documents: {results[0][1]:.2f} s (800,000's goal: {GOAL_SECONDS} s)"
        )
    sys.exit(not is_right)


if __name__ == "__main__":
    main()
