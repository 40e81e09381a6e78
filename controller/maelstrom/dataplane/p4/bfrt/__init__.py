"""The client for BF Runtime, the protocol of the Tofino's own driver, bf_switchd."""
