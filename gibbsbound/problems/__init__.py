"""Any model: a user's loss of the parameters, its prior and its data."""
