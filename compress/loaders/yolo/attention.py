"""Rules for the self-attention of YOLOv10, YOLO11 and YOLO26."""

from compress.loaders.yolo.block import Block, Rule

_SWAP_LAST_AXES = (0, 1, 3, 2)


def _attention(block: Block, x: str) -> str:
    layer = block.module
    ends = (0, layer.key_dim, 2 * layer.key_dim, 2 * layer.key_dim + layer.head_dim)
    heads = block.add("reshape", block["qkv"](x), shape=(0, layer.num_heads, ends[-1], -1))
    queries, keys, values = (block.add("slice", heads, axis=2, start=ends[i], stop=ends[i + 1]) for i in range(3))
    # Scaled before the product, which could overflow FP16 otherwise.
    queries = block.add("scale", queries, factor=float(layer.scale), offset=0.0)
    affinity = block.add("matmul", block.add("transpose", queries, order=_SWAP_LAST_AXES), keys)
    shares = block.add("transpose", block.add("softmax", affinity, axis=3), order=_SWAP_LAST_AXES)
    attended = block.add("reshape_like", block.add("matmul", values, shares), x)
    position = block["pe"](block.add("reshape_like", values, x))
    return block["proj"](block.add("add", attended, position))


def _attention_block(block: Block, x: str) -> str:
    for step in ("attn", "ffn"):
        branch = block[step](x)
        x = block.add("add", x, branch) if block.module.get("add", True) else branch
    return x


def _attend_to_half(block: Block, x: str) -> str:
    passed, attended = block.halves(block["cv1"](x))
    attended = block["m"](attended) if "m" in block else _attention_block(block, attended)
    return block["cv2"](block.concat(passed, attended))


ATTENTION: dict[str, Rule] = {
    "Attention": _attention,
    "PSABlock": _attention_block,
    **dict.fromkeys(("PSA", "C2PSA"), _attend_to_half),
}
