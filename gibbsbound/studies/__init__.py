"""The studies, which put tables, models, samplers and bounds together."""
