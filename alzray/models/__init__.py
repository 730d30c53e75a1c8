"""The networks: a file per block, backbone and fusion."""
