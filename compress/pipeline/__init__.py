"""From a checkpoint, data and a recipe to a verified output folder."""
