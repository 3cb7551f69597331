"""The graph inside agents: as a node, as a tool, and the middleware that keeps images from a planner."""
