"""Where a call spends its time, and how near each kernel comes to the machine's peak."""
