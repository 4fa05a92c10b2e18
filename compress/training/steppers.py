"""The optimisers that a training recipe can name."""

from collections.abc import Collection, Mapping

import torch
from torch import Tensor, nn

from compress.model.model import Model
from compress.model.network import Network
from compress.training.heads import last_layer
from compress.training.optimiser import Optimiser
from compress.training.recipe import TrainingRecipe

_LONGEST_GRADIENT = 10.0
_SETTLING_STEPS = 20
_HEAD_SPEED = 10  # SOAP steps in proportion to a layer's size, and a new head starts small
_USUAL_RATES = {"sgd": 0.01, "adam": 0.001, "soap": 0.002}
_CLASSIFIER_ADAM_RATE = 0.0002  # a classifier's backbone is all that it has, and a higher rate makes it forget


def is_normalised(model: Model) -> bool:
    """Whether its convolutions mostly have batch normalisation. Those of a fused or compressed model have none."""
    ops = [node.op for node in model.graph.nodes]
    return 2 * ops.count("batch_norm") > ops.count("conv")


def settled_recipe(recipe: TrainingRecipe, model: Model) -> TrainingRecipe:
    """The recipe with the optimiser and the rate that it leaves open."""
    name = recipe.optimiser if recipe.optimiser != "auto" else "adam" if is_normalised(model) else "soap"
    usual = _CLASSIFIER_ADAM_RATE if (name, model.spec.task) == ("adam", "classify") else _USUAL_RATES[name]
    return recipe.model_copy(update={"optimiser": name, "rate": recipe.rate or usual})


class TorchStepper:
    """SGD with Nesterov momentum, or AdamW. Only filters decay."""

    def __init__(self, network: nn.Module, recipe: TrainingRecipe) -> None:
        self._parameters = list(network.parameters())
        groups = [
            {"params": [p for p in self._parameters if p.ndim > 1], "weight_decay": recipe.weight_decay},
            {"params": [p for p in self._parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self._optimiser = (
            torch.optim.SGD(groups, momentum=recipe.momentum, nesterov=recipe.momentum > 0)
            if recipe.optimiser == "sgd"
            else torch.optim.AdamW(groups, betas=(recipe.momentum, 0.999), fused=True)
        )

    def step(self, rate: float) -> None:
        nn.utils.clip_grad_norm_(self._parameters, _LONGEST_GRADIENT)
        for group in self._optimiser.param_groups:
            group["lr"] = rate
        self._optimiser.step()
        self._optimiser.zero_grad()

    def state_dict(self) -> dict[str, Tensor]:
        states = (self._optimiser.state.get(parameter, {}) for parameter in self._parameters)
        return {f"{index}.{key}": value for index, state in enumerate(states) for key, value in state.items()}

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        for name, value in tensors.items():
            index, key = name.split(".")
            parameter = self._parameters[int(index)]
            # The fused step walks through memory, so a moment must be laid out as its parameter is.
            restored = torch.empty_like(parameter).copy_(value) if value.ndim else value.to(parameter.device, copy=True)
            self._optimiser.state[parameter][key] = restored


class SoapStepper:
    """Recovery's optimiser. Its statistics are not stored: after a resume it gathers them again, with small steps."""

    def __init__(self, networks: Collection[Network]) -> None:
        head: list[Tensor] = []
        body: list[Tensor] = []
        for network in networks:
            last = {last_layer(network.graph, output).name for output in network.graph.outputs}
            for name, layer in network.layers.items():
                (head if name in last else body).extend(layer.parameters())
        self._head, self._body, self._steps = Optimiser(head), Optimiser(body), 0

    def step(self, rate: float) -> None:
        self._steps += 1
        rate *= min(self._steps / _SETTLING_STEPS, 1)
        self._head.step(_HEAD_SPEED * rate)
        self._body.step(rate)

    def state_dict(self) -> dict[str, Tensor]:
        return {}

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        self._steps = 0


def make_stepper(networks: Collection[Network], recipe: TrainingRecipe) -> TorchStepper | SoapStepper:
    return SoapStepper(networks) if recipe.optimiser == "soap" else TorchStepper(nn.ModuleList(networks), recipe)
