"""One loop for every task: the optimiser, the pmapped step, checkpoints and logs."""
