"""The static executable that runs NCNN models on a phone, built on first use without the NDK."""
