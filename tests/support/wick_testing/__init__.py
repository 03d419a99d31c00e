"""What the Python tests of more than one folder share. CTest puts its folder on PYTHONPATH."""
