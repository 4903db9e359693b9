"""One step of data-parallel training. Nothing in it makes the host wait for a GPU."""

import torch
from torch import Tensor

from topictree.models.ntsntm.association import Association
from topictree.models.ntsntm.network import Network
from topictree.models.ntsntm.objective import Noise, bound_terms
from topictree.models.ntsntm.settings import NTSNTMSettings
from topictree.models.ntsntm.sparse import Batch
from topictree.models.ntsntm.top_words import TopWords
from topictree.models.rank import Group

_STEPS_BETWEEN_RANKINGS = 5


class Learner:
    """Adam on a network of one shape. A reshaped network needs a new learner."""

    def __init__(
        self,
        network: Network,
        settings: NTSNTMSettings,
        group: Group,
        tokens_per_step: float,
        association: Association | None,
    ) -> None:
        """`tokens_per_step` is the mean over all ranks' batches together, which makes the loss nats a token."""
        self.network = network
        self.steps = 0
        self._settings, self._group, self._tokens_per_step = settings, group, tokens_per_step
        self._association = association if settings.coherence_weight or settings.overlap_weight else None
        self._top_words: TopWords | None = None
        self._weights = [weight.requires_grad_() for weight in network.weights.values()]
        # The authors' ε is for a loss summed over the batch. A larger one would freeze the leaves of late sticks.
        self._optimizer = torch.optim.Adam(
            self._weights, settings.learning_rate, eps=1e-8 / tokens_per_step, fused=True
        )

    def gradient(self, batch: Batch, noise: Noise, annealing: float) -> tuple[Tensor, Tensor]:
        """The global batch's gradient as one vector, and its log-likelihood and KL, from a single all-reduce."""
        network, settings = self.network, self._settings
        topic_logits = network.topic_logits()
        likelihood, divergence = bound_terms(network, topic_logits, batch, noise, settings, annealing)
        loss = (annealing * settings.kl_weight * divergence - likelihood) / self._tokens_per_step
        if self._association is not None:
            if self._top_words is None or self.steps % _STEPS_BETWEEN_RANKINGS == 0:
                is_shaped = len(network.widths) == settings.depth
                self._top_words = TopWords(topic_logits, network.parents() if is_shaped else None, self._association)
            loss = loss + annealing * self._top_words.penalty(topic_logits, settings) / self._group.size
        gradients = torch.autograd.grad(loss, self._weights, materialize_grads=True)
        message = torch.cat([part.detach().reshape(-1) for part in (*gradients, likelihood, divergence)])
        self._group.sum_in_place(message)
        return message[:-2], message[-2:]

    def step(self, batch: Batch, noise: Noise, annealing: float = 1.0, step_size: float = 1.0) -> Tensor:
        """Returns the global batch's log-likelihood, its KL and 0; or 0, 0 and 1 if the step was not finite."""
        gradient, terms = self.gradient(batch, noise, annealing)
        # The norm also overflows where Adam's squares would. Every rank sees the same one, so all skip together.
        is_bad = ~(gradient.dot(gradient) + terms.sum()).isfinite()
        sizes = [weight.numel() for weight in self._weights]
        for weight, part in zip(self._weights, gradient.split(sizes), strict=True):
            weight.grad = part.view_as(weight)
        self._optimizer.param_groups[0]["lr"] = step_size * self._settings.learning_rate
        self._optimizer.found_inf = is_bad.float()  # type: ignore[attr-defined]  # fused Adam then changes nothing
        self._optimizer.step()
        self.steps += 1
        return torch.cat([torch.where(is_bad, 0, terms), is_bad.to(terms.dtype)[None]])
