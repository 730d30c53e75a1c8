"""A live page on a run folder. It reads the folder and nothing else, so it needs neither Ray nor PyTorch."""
