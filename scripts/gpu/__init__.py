"""What check_gpu.py runs."""
