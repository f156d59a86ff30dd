"""`certify`, its proven statements, and the ways to predict, verify, check and report."""
