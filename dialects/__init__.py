"""The three IR levels, and the algebra and tables that they share."""
