"""Failing a test for a finding: `assert_no_faults` and the pytest plugin."""
