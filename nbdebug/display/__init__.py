"""Text, HTML, matplotlib and widget views."""
