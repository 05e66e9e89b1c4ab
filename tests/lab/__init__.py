"""Real Kubernetes parts and cloud emulators on loopback, for the tests and the demo."""
