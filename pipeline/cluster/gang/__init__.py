"""One long task on each worker, joined as the ranks of a torch.distributed group."""
