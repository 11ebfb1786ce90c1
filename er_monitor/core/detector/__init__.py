"""The detectors, which open and resolve alerts, and the ledger that holds the alerts."""
