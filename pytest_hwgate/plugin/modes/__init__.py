"""What an option switches on: the guard, covered-by, a fleet plan, and device leases."""
