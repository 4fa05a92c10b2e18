"""Rules for the convolutional blocks of the YOLO families, by class name."""

from collections.abc import Iterable

from compress.loaders.yolo.block import Block, Rule
from compress.loaders.yolo.folding import space_to_depth, sum_of_branches


def _conv(block: Block, x: str) -> str:
    return block.chain(x, "conv", "bn", "act") if "bn" in block else block.chain(x, "conv", "act")


def _rep_conv(block: Block, x: str) -> str:
    """YOLOv7 and Ultralytics name the branches differently, before and after their own re-parameterisation."""
    if "rbr_reparam" in block:
        block.ignore("rbr_dense", "rbr_1x1", "rbr_identity")
        return block.chain(x, "rbr_reparam", "act")
    if "rbr_dense" in block:
        return block["act"](sum_of_branches(block, x, ("rbr_dense", "rbr_1x1"), identity="rbr_identity"))
    if "conv1" in block:
        return block["act"](sum_of_branches(block, x, ("conv1", "conv2"), identity="bn"))
    return block.chain(x, "conv", "act")


def _rep_depthwise(block: Block, x: str) -> str:
    return block["act"](sum_of_branches(block, x, ("conv", "conv1")) if "conv1" in block else block["conv"](x))


def _ghost_conv(block: Block, x: str) -> str:
    primary = block["cv1"](x)
    return block.concat(primary, block["cv2"](primary))


def _ghost_bottleneck(block: Block, x: str) -> str:
    if "shortcut" not in block:  # people delete it where it is an Identity, and add the input directly
        block.rebuild.assumptions.add("its GhostBottlenecks have no shortcut module; taking that for the identity")
    return block.add("add", block["conv"](x), block["shortcut"](x) if "shortcut" in block else x)


def _concat(block: Block, *parts: str) -> str:
    if block.module.d != 1:
        raise block.refusal(f"along axis {block.module.d}")
    return block.concat(*parts)


def _bottleneck_csp(block: Block, x: str) -> str:
    return block.chain(block.concat(block.chain(x, "cv1", "m", "cv3"), block["cv2"](x)), "bn", "act", "cv4")


def _c3(block: Block, x: str) -> str:
    return block["cv3"](block.concat(block.chain(x, "cv1", "m"), block["cv2"](x)))


def _c2(block: Block, x: str) -> str:
    worked, passed = block.halves(block["cv1"](x))
    return block["cv2"](block.concat(block["m"](worked), passed))


def _cascade(block: Block, parts: list[str], steps: Iterable[Block]) -> str:
    """Each step reads the one before, and all of their results are joined."""
    for step in steps:
        parts.append(step(parts[-1]))
    return block.concat(*parts)


def _c2f(block: Block, x: str) -> str:
    return block["cv2"](_cascade(block, block.halves(block["cv1"](x)), block.members("m")))


def _elan(block: Block, x: str) -> str:
    return block["cv4"](_cascade(block, block.halves(block["cv1"](x)), [block["cv2"], block["cv3"]]))


def _pyramid(block: Block, x: str) -> str:
    return block.concat(x, *(pool(x) for pool in block.members("m")))


def _sppf(block: Block, x: str) -> str:
    pools = (block["m"] for _ in range(block.module.get("n", 3)))
    result = block["cv2"](_cascade(block, [block["cv1"](x)], pools))
    return block.add("add", x, result) if block.module.get("add") else result


def _spp_csp(block: Block, x: str) -> str:
    pooled = block.chain(_pyramid(block, block.chain(x, "cv1", "cv3", "cv4")), "cv5", "cv6")
    return block["cv7"](block.concat(pooled, block["cv2"](x)))


def _spp_elan(block: Block, x: str) -> str:
    return block["cv5"](_cascade(block, [block["cv1"](x)], [block["cv2"], block["cv3"], block["cv4"]]))


def _smoothed(block: Block, x: str) -> str:
    return block.add(
        "avg_pool", x, kernel=(2, 2), stride=(1, 1), padding=(0, 0), ceil_mode=False, count_include_pad=True
    )


def _smoothed_down(block: Block, x: str) -> str:
    convolved, pooled = block.halves(_smoothed(block, x))
    pooled = block.add("max_pool", pooled, kernel=(3, 3), stride=(2, 2), padding=(1, 1), ceil_mode=False)
    return block.concat(block["cv1"](convolved), block["cv2"](pooled))


BLOCKS: dict[str, Rule] = {
    **dict.fromkeys(("Conv", "DWConv"), _conv),
    **dict.fromkeys(
        ("Bottleneck", "CrossConv", "RepBottleneck"), lambda block, x: block.residual(x, block.chain(x, "cv1", "cv2"))
    ),
    **dict.fromkeys(("C3", "C3x", "C3k", "C3Ghost", "C3SPP", "RepCSP"), _c3),
    **dict.fromkeys(("C2f", "C3k2", "C2fCIB"), _c2f),
    **dict.fromkeys(("RepNCSPELAN4", "ELAN1"), _elan),
    **dict.fromkeys(("MP", "SP"), lambda block, x: block["m"](x)),
    "AConv": lambda block, x: block["cv1"](_smoothed(block, x)),
    "ADown": _smoothed_down,
    "BottleneckCSP": _bottleneck_csp,
    "C2": _c2,
    "CIB": lambda block, x: block.residual(x, block["cv1"](x)),
    "Concat": _concat,
    "DownC": lambda block, x: block.concat(block.chain(x, "cv1", "cv2"), block.chain(x, "mp", "cv3")),
    "Focus": lambda block, x: block["conv"](space_to_depth(block, x)),
    "GhostBottleneck": _ghost_bottleneck,
    "GhostConv": _ghost_conv,
    "ReOrg": space_to_depth,
    "RepConv": _rep_conv,
    "RepVGGDW": _rep_depthwise,
    "SCDown": lambda block, x: block.chain(x, "cv1", "cv2"),
    "SPP": lambda block, x: block["cv2"](_pyramid(block, block["cv1"](x))),
    "SPPCSPC": _spp_csp,
    "SPPELAN": _spp_elan,
    "SPPF": _sppf,
    "Shortcut": lambda block, first, second: block.add("add", first, second),
}
