"""The networks, in torch.

Events lie along the last axis of every tensor, so that each quantity is one contiguous array.
"""
