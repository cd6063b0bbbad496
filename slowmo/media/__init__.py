"""Reading and writing pictures, sound and the rest of a media file."""
