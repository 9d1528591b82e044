"""From source to tapped code and a table of sites, and giving that code to live functions."""
