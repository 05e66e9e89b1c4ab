"""Brokers, Service Manager, and the controllers of ServiceInstances as far as their writes go."""
