"""Layer lists for the releases whose packages ship none. They use each family's blocks, in a shorter network."""

_ANCHORS = [[10, 13, 16, 30, 33, 23], [30, 61, 62, 45, 59, 119], [116, 90, 156, 198, 373, 326]]
_UPSAMPLE = "nn.Upsample", [None, 2, "nearest"]


class _Layers(list):
    def add(self, module, arguments=(), source=-1, repeats=1):
        self.append([source, repeats, module, list(arguments)])
        return len(self) - 1

    def config(self, anchors):
        return {"depth_multiple": 1, "width_multiple": 1, "anchors": anchors, "backbone": list(self), "head": []}


def csp():
    """YOLOv5 before 4.0: Focus, BottleneckCSP and SPP."""
    layers = _Layers()
    layers.add("Focus", [8, 3])
    levels = []
    for width in (16, 24, 32, 48):
        layers.add("Conv", [width, 3, 2])
        if width == 48:
            layers.add("SPP", [width, [5, 9, 13]])
        levels.append(layers.add("BottleneckCSP", [width, width < 48], repeats=2))
    for level in (2, 1):
        layers.add(*_UPSAMPLE)
        layers.add("Concat", [1], [-1, levels[level]])
        levels[level] = layers.add("BottleneckCSP", [32, False])
    layers.add("Detect", ["nc", "anchors"], levels[1:])
    return layers.config(_ANCHORS)


def elan(variant):
    """YOLOv7 (ELAN, SPPCSPC, RepConv), its "tiny" form, or "e6e" (ReOrg, DownC, Shortcut, an auxiliary head)."""
    layers = _Layers()
    activation = [None, 1, "nn.LeakyReLU(0.1)"] if variant == "tiny" else []

    def conv(width, kernel=1, stride=1, source=-1):
        return layers.add("Conv", [width, kernel, stride, *activation], source)

    def aggregate(width, source):
        parts = [conv(width // 2, source=source), conv(width // 2, source=source)]
        parts += [conv(width // 2, 3), conv(width // 2, 3)]
        layers.add("Concat", [1], parts[::-1])
        return conv(width)

    def stage(width):
        source = len(layers) - 1
        result = aggregate(width, source)
        return layers.add("Shortcut", [1], [result, aggregate(width, source)]) if variant == "e6e" else result

    def halve(width):
        if variant == "e6e":
            return layers.add("DownC", [width])
        pooled = layers.add("MP")
        if variant != "tiny":
            first = conv(width // 2)
            conv(width // 2, source=pooled - 1)
            layers.add("Concat", [1], [conv(width // 2, 3, 2), first])

    if variant == "e6e":
        layers.add("ReOrg")
    conv(16, 3, 1 if variant == "e6e" else 2)
    conv(16, 3, 2)
    levels = []
    for width in (32, 32, 48, 48)[: 4 if variant == "e6e" else 3]:
        halve(width)
        levels.append(stage(width))
    if variant == "tiny":
        layers.add("Concat", [1], [levels[-1], *(layers.add("SP", [size], levels[-1]) for size in (5, 9, 13))])
        levels[-1] = conv(32)
    else:
        levels[-1] = layers.add("SPPCSPC", [32])
    for level in reversed(range(len(levels) - 1)):
        layers.add(*_UPSAMPLE)
        layers.add("Concat", [1], [-1, levels[level]])
        levels[level] = stage(32)
    # A RepConv that keeps its width also has an identity branch.
    last = "RepConv" if variant == "v7" else "Conv"
    ends = [layers.add(last, [32 + 8 * index, 3, 1, *activation], level) for index, level in enumerate(levels)]
    if variant != "e6e":
        layers.add("IDetect", ["nc", "anchors"], ends)
        return layers.config(_ANCHORS)
    layers.add("IAuxDetect", ["nc", "anchors"], ends + [conv(16, 3, source=level) for level in levels])
    return layers.config([*_ANCHORS, [436, 615, 739, 380, 925, 792]])
