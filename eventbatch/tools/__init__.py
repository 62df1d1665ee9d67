"""Tools that show a user their data as the model will see it."""
