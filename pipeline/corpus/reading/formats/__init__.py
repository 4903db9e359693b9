"""One reader for each file format. A reader turns an open file into records and knows nothing else."""
