"""Audio, subtitles, chapters and tags."""
