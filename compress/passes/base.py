"""What a pass is, and what it is given."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from compress.data.dataset import Sample
from compress.devices.latency import LatencyModel
from compress.errors import ToolError
from compress.model.checking import check_model
from compress.model.graph import GraphError
from compress.model.model import Model
from compress.model.network import infer_shapes
from compress.support.documents import Record
from compress.training.views import PicturePool, Views


@dataclass(frozen=True)
class Context:
    original: Model  # fused; the teacher, and the yardstick for speed
    pictures: PicturePool
    latency: LatencyModel
    seed: int
    seconds: float  # what this pass may spend
    labelled: Sequence[Sample] = ()  # those of the pictures that have labels

    def views(self, model: Model) -> Views:
        return Views(self.pictures, model.spec, self.seed)

    def predicted_ms(self, model: Model) -> float:
        return self.latency.graph_ms(model.graph, infer_shapes(model.graph, model.spec.input_size))

    def paying_forms(self, model: Model) -> frozenset[str]:
        return self.latency.paying_forms(model.graph, infer_shapes(model.graph, model.spec.input_size))


@dataclass(frozen=True)
class Outcome:
    model: Model
    note: str  # for the stage table


class Pass(Record):
    """Its fields are its options in a recipe."""

    @property
    def time_share(self) -> float:
        """Its claim on the budget, against the other passes'. Time that it leaves goes to the later ones."""
        return 0.05

    @abstractmethod
    def apply(self, model: Model, context: Context) -> Outcome:
        """Takes a fused model and returns one."""

    def apply_and_check(self, model: Model, context: Context) -> Outcome:
        outcome = self.apply(model, context)
        try:
            check_model(outcome.model)
        except GraphError as error:
            raise ToolError(f"the {type(self).__name__} pass left a broken model: {error}") from error
        return outcome
