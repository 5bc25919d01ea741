"""Real servers and real `ansible-playbook` runs on loopback, shared by the tests, the benchmarks and the demo."""
