"""The one kind of model that every loader produces and every pass maps to itself."""
