"""Scoring on hidden frames, true flow and true depth."""
