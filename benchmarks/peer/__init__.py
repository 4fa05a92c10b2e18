"""The peer pipeline: Torch-Pruning, then fine-tuning with labels. Of compress it uses only data readers and scoring."""
