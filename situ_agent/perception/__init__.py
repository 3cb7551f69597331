"""The scene that actions share: the question, and the ways to search an image and answer from it."""
