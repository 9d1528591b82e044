"""Checks of labelled tables: where a gap came from, and rows that a join lost or multiplied."""

from nbdebug.checks.tables import rows as rows  # it is registered by being imported
