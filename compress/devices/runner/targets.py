"""The processors that the runner is built for, and the NCNN layers that it holds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    abi: str  # Android's name
    triple: str  # zig's
    cpu: str
    processor: str  # CMake's
    elf_machine: int
    switches_off: tuple[str, ...] = ()
    # A compiler flag that is refused only turns these off, and the runner would be slower than an app.
    required: tuple[str, ...] = ()


TARGETS = {
    target.abi: target
    for target in (
        Target(
            "arm64-v8a",
            "aarch64-linux-musl",
            "generic",
            "aarch64",
            183,
            switches_off=("NCNN_ARM84BF16", "NCNN_ARM84I8MM"),
            required=("NCNN_ARM82", "NCNN_ARM82DOT"),
        ),
        Target("armeabi-v7a", "arm-linux-musleabihf", "generic+v7a+neon", "armv7", 40, required=("NCNN_VFPV4",)),
        Target("x86_64", "x86_64-linux-musl", "x86_64_v2", "x86_64", 62, switches_off=("NCNN_AVX",)),
    )
}

# All that pnnx makes of our operations, those that NCNN creates by itself, and small ones common in other models.
LAYERS = frozenset(
    """
    AbsVal BatchNorm Bias BinaryOp Cast Clip Concat Convolution ConvolutionDepthWise Crop Deconvolution
    DeconvolutionDepthWise Dequantize DetectionOutput Dropout ELU Eltwise Erf ExpandDims Flatten GELU Gemm GroupNorm
    HardSigmoid HardSwish InnerProduct Input InstanceNorm Interp LRN LayerNorm MatMul MemoryData Mish
    MultiHeadAttention Noop Normalize PReLU Packing Padding Permute PixelShuffle Pooling PriorBox Quantize ReLU
    Reduction Reorg Requantize Reshape SDPA Scale ShuffleChannel Sigmoid Slice Softmax Softplus Split Squeeze Swish
    TanH Tile UnaryOp Yolov3DetectionOutput
    """.split()  # noqa: SIM905 (a list would take a line for each name)
)
