"""Labelled wordings of questions: fitting the tagger to them, and measuring plans against them."""
