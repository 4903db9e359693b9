import numpy as np
import torch

from topictree.models.core.documents import Documents
from topictree.models.ntsntm.guided import GuidedNetwork
from topictree.models.ntsntm.objective import Noise
from topictree.models.ntsntm.settings import NTSNTMSettings
from topictree.models.ntsntm.sparse import Batch
from topictree.models.ntsntm.start import random_network

WORDS = 40


def small(**settings):
    sizes = {"max_widths": [3, 7], "embedding_size": 6, "hidden_size": 9, "level_latent_size": 5}
    return NTSNTMSettings(**{"preset": "coherent"} | sizes | settings)


def random_counts(documents, seed=0):
    rng = np.random.default_rng(seed)
    return rng.poisson(rng.gamma(0.3, 1, (documents, WORDS)))


def batch_of(counts):
    return Batch.of(Documents.from_matrix(counts), counts.shape[1])


def jittered_network(settings, dtype=torch.float32):
    """Away from the start, where heads near zero would hide mistakes."""
    generator = torch.Generator().manual_seed(0)
    network = random_network(WORDS, settings, generator).to("cpu", dtype)
    for name, weight in network.weights.items():
        weight += (0.03 if name.startswith("links") else 0.2) * torch.randn(weight.shape, generator=generator)
    return network


def noise_for(network, batch, word_dropout=0.0):
    noise = Noise.draw(network, batch, NTSNTMSettings(word_dropout=word_dropout), torch.Generator().manual_seed(1))
    dtype = network.weights["word_vectors"].dtype
    return Noise(noise.uniform.to(dtype), noise.normal.to(dtype), noise.visible)


def guided_network(dtype=torch.float32, evidence_size=1.0):
    """Node 1 is a leaf of the middle level."""
    generator, rng = torch.Generator().manual_seed(0), np.random.default_rng(0)
    layers = {"hidden": (6, 9), "sharpness": (9, 1), "mean": (9, 5), "log_deviation": (9, 5)}
    shapes = {"word_vectors": (WORDS, 6), "word_bias": (WORDS,), "topic_vectors": (8, 6)}
    for name, shape in (layers | {"level_hidden": (5, 5), "level": (5, 3)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[1:]}
    weights = {name: 0.2 * torch.randn(shape, generator=generator, dtype=dtype) for name, shape in shapes.items()}
    lineage = np.array([[0, 0, 0, 0, 0], [2, 1, 3, 2, 3], [4, 1, 6, 5, 7]])
    evidence = rng.normal(0, evidence_size, (WORDS, 5)).astype(np.float32)
    return GuidedNetwork(weights, (1, 3, 5), np.array([-1, 0, 0, 0, 2, 2, 3, 3]), lineage, evidence, np.ones(8), {})
