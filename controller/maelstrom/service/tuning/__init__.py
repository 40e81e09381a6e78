"""`auto`: from the peer's reports to a code. docs/tuning.md says what users see."""
