"""The caller's layouts and dtypes, colour, and the small filters that every job shares."""
