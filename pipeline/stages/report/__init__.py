"""The report stage: one HTML file that explains a run's trees."""
