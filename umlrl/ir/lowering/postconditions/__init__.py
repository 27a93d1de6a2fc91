"""Lower postconditions to assignments, samples and checks, in dependency order."""
