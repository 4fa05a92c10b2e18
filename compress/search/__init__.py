"""Finding the fastest model within an accuracy budget, without reading the pictures that the report is on."""
