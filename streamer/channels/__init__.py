"""What the channels of a source hold, for the readers of files and for live streams alike."""
