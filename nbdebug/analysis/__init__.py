"""Questions asked of a Run."""
