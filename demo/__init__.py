"""`python -m demo` runs site.yml against real servers on loopback, and says what happened."""
