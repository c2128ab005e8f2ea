"""Many runs side by side: over seeds, over settings, and against the paper."""
