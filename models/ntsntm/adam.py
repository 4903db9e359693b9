"""Adam through torch's functional form. Its optimiser class would spend three seconds importing the compiler."""

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    def __init__(self, weights: dict[str, Tensor], epsilon: float) -> None:
        self._weights, self._epsilon = weights, epsilon
        self.means = {name: torch.zeros_like(weight) for name, weight in weights.items()}
        self.squares = {name: torch.zeros_like(weight) for name, weight in weights.items()}
        self.steps = {name: torch.zeros((), device=weight.device) for name, weight in weights.items()}

    def state(self) -> dict[str, dict[str, Tensor]]:
        """Itself, not a copy."""
        return {"means": self.means, "squares": self.squares, "steps": self.steps}

    @torch.no_grad()
    def step(self, gradients: dict[str, Tensor], learning_rate: float, is_skipped: Tensor) -> None:
        """The fused kernel reads `is_skipped` on the device, and then changes nothing."""
        weights, grads, means, squares, steps = (
            [values[name] for name in self._weights]
            for values in (self._weights, gradients, self.means, self.squares, self.steps)
        )
        adam(
            *(weights, grads, means, squares, [], steps),
            fused=True,
            found_inf=is_skipped.float(),
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=learning_rate,
            weight_decay=0.0,
            eps=self._epsilon,
            maximize=False,
        )
