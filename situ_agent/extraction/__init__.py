"""Filling a pydantic model from an image, one question for each field."""

from situ_agent.extraction.fields import Ask, Extraction, extract

__all__ = ["Ask", "Extraction", "extract"]
