"""What simulated clouds and stand-in controllers have in common."""
