"""The posterior's mathematics, written once for NumPy arrays and for tensors.

Events lie along the last axis of every array, so that each quantity is contiguous.
"""
