"""A request, a reply, and reading a reply: its choice, its boxes and its tokens."""
