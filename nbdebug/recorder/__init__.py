"""The Recorder, its compiled core, and what it keeps."""
