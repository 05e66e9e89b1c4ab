"""AWS for the lab: moto, a cluster's network in it, and a strict proxy in front of it."""
