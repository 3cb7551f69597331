"""The graph for other programs: an OpenAI-compatible endpoint, and an MCP server."""
