"""Reading and writing video, audio and the rest of a media file."""
