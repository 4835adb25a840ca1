"""From collection and pytest's reports to the run record."""
