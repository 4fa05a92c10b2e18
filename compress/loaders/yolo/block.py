"""Walking a pickled module tree, and refusing every part of it that no rule accounts for."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from compress.loaders.stand_ins import Method, StandIn
from compress.model.builder import GraphBuilder
from compress.model.graph import Array, GraphError, Node

MAX_MODULES = 50_000  # the largest released YOLO has about 1,200

Rule = Callable[..., str]

# Anywhere else, a familiar class name is a user's own class, and its forward may differ.
_UPSTREAM = re.compile(
    r"torch\.nn\.modules\.\w+"
    r"|(yolov\w+\.)?(models\.(common|experimental|yolo)|utils\.activations)"
    r"|ultralytics\.nn\.(tasks|modules(\.(block|conv|head))?)"
)
_EQUIVALENT_FORWARDS = ("forward", "forward_fuse", "fuseforward", "forward_split")


@dataclass
class Rebuild:
    """What all the blocks of one model share."""

    rules: Mapping[str, Rule]
    builder: GraphBuilder = field(default_factory=GraphBuilder)
    space_to_depth: set[str] = field(default_factory=set)
    assumptions: set[str] = field(default_factory=set)  # for the user to hear of
    visited: int = 0


@dataclass(frozen=True)
class Block:
    """A pickled module and its place in the tree. Calling it on nodes adds its operations to the graph."""

    module: StandIn
    name: str
    rebuild: Rebuild
    used: set[str] = field(default_factory=set)

    def __call__(self, *sources: str) -> str:
        if self.module.kind not in self.rebuild.rules:
            raise self.refusal("that compress does not know")
        with self.accounted():
            return self.rebuild.rules[self.module.kind](self, *sources)

    @contextmanager
    def accounted(self) -> Iterator[None]:
        """The module must be upstream's own, and the caller must use all of its children and parameters."""
        module = self.module
        self.rebuild.visited += 1
        if self.rebuild.visited > MAX_MODULES:
            raise GraphError(f"the model has more than {MAX_MODULES:,} modules")
        if not _UPSTREAM.fullmatch(module.origin.rpartition(".")[0]):
            raise self.refusal("from code that compress does not know")
        if module.get("_forward_hooks") or module.get("_forward_pre_hooks"):
            raise self.refusal("with hooks, which compress does not run")
        if module.get("forward") not in (None, *map(Method, _EQUIVALENT_FORWARDS)):
            raise self.refusal("whose forward has been replaced")
        try:
            yield
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            if isinstance(error, GraphError):
                raise
            raise self.refusal(f"of an unfamiliar form ({error})") from error
        parts = {**module.get("_modules", {}), **module.get("_parameters", {})}
        if extra := [name for name, part in parts.items() if part is not None and name not in self.used]:
            raise self.refusal(f"with parts that compress does not know ({', '.join(extra)})")

    def refusal(self, reason: str) -> GraphError:
        return GraphError(f"{self.name or 'the model'} is a {self.module.origin} {reason}")

    def __contains__(self, child: str) -> bool:
        return isinstance(self.module.get(child), StandIn)

    def __getitem__(self, child: str) -> "Block":
        if child not in self:
            raise self.refusal(f"without its usual {child}")
        self.used.add(child)
        return Block(self.module.get(child), f"{self.name}.{child}".lstrip("."), self.rebuild)

    def children(self) -> list["Block"]:
        return [self[name] for name, _ in self.module.children()]

    def members(self, child: str) -> list["Block"]:
        """The modules in a list that this one loops over."""
        container = self[child]
        if container.module.kind not in ("ModuleList", "Sequential"):
            raise container.refusal("where a list of modules belongs")
        with container.accounted():
            return container.children()

    def chain(self, x: str, *children: str) -> str:
        for child in children:
            x = self[child](x)
        return x

    def ignore(self, *children: str) -> None:
        self.used.update(children)

    def array(self, name: str) -> Array:
        self.used.add(name)
        return getattr(self.module, name).float().numpy()

    def add(self, op: str, *inputs: str, weights: tuple[str, ...] = (), **attrs: object) -> str:
        self.used.update(weights)
        arrays = {key: self.module.array(key) for key in weights}
        return self.rebuild.builder.add(op, *inputs, name=self.name, weights=arrays, **attrs)

    def add_conv(self, x: str, weight: Array, bias: Array | None, attrs: Mapping[str, object]) -> str:
        return self.rebuild.builder.add("conv", x, name=self.name, weights={"weight": weight, "bias": bias}, **attrs)

    def concat(self, *parts: str) -> str:
        return self.add("concat", *parts, axis=1)

    def residual(self, x: str, branch: str) -> str:
        return self.add("add", x, branch) if self.module.add else branch

    def halves(self, x: str) -> list[str]:
        channels = self.channels(x)
        middle = (channels + 1) // 2
        return [self.add("slice", x, axis=1, start=a, stop=b) for a, b in ((0, middle), (middle, channels))]

    def node(self, name: str) -> Node:
        return self.rebuild.builder.nodes[name]

    def channels(self, x: str) -> int:
        node = self.node(x)
        while node.op not in ("input", "conv", "conv_transpose", "concat", "slice"):
            node = self.node(node.inputs[-1])
        if node.op == "concat":
            return sum(map(self.channels, node.inputs))
        if node.op == "slice":
            return node.attrs["stop"] - node.attrs["start"]
        return 3 if node.op == "input" else len(node.bias)
